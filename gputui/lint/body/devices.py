"""How a script picks its GPUs."""

import re
from collections.abc import Iterator

from gputui.gpus.names import read_name
from gputui.lint.body.reading import Body, for_each_step
from gputui.lint.body.steps import Step
from gputui.lint.shell.model import Command, Word
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

_DEVICE = re.compile(r"\d{1,9}|-1|(GPU|MIG)-[\w/-]+")
_BY_RANK = re.compile(r"\$(SLURM_(LOCAL|PROC)ID)")
_BY_RANK_IN_PYTHON = re.compile(r"""(?:cuda:|set_device\().{0,30}["'](SLURM_(LOCAL|PROC)ID)""")
_NAMES_GPUS = re.compile(r"(\w+\.)*((gpu|cuda|device)-?(id|idx|index)s?|(gpu|cuda)-device(-id)?|which-gpu|device)")
_PICKS_A_GPU = ("gpu", "gpu-id", "device", "device-id", "cuda-device")


def visible_devices(body: Body) -> Iterator[Finding]:
    for command in body.commands:
        if value := command.assigned.get("CUDA_VISIBLE_DEVICES"):
            yield from _of_one_value(body, command, value)


def _of_one_value(body: Body, command: Command, value: Word) -> Iterator[Finding]:
    gpus, highest = body.layout.gpus_per_node, body.resources.array.highest_index
    entries = [entry.strip() for entry in value.text.rstrip(",").split(",")]
    if re.fullmatch(r"\$SLURM_(JOB|STEP)_GPUS", value.text):
        yield Finding(Code.VISIBLE_DEVICES, Said("devices-by-node-numbers"), command.line, downgrade_to_warning=True)
    elif value.text == "$SLURM_ARRAY_TASK_ID":
        if gpus and highest >= gpus and not command.conditional:
            yield Finding(Code.VISIBLE_DEVICES, Said("device-by-array-index", gpus=gpus, index=highest), command.line)
    elif not value.value or value.text in ("NoDevFiles", ","):
        return
    elif not all(map(_DEVICE.fullmatch, entries)):
        yield Finding(Code.VISIBLE_DEVICES, Said("no-such-device", value=value.text), command.line)
    elif gpus and not command.conditional and (beyond := [n for n in entries if n.isdecimal() and int(n) >= gpus]):
        # CUDA keeps the entries before the first that is no GPU, and srun sets the variable anew.
        may_work = entries[0] != beyond[0] or all(step.srun for step in body.main_steps)
        fact = Said("device-beyond-job", gpus=gpus, device=beyond[0])
        # Another site may not confine a job to its GPUs.
        is_probable = (may_work and bool(body.steps)) or not body.is_for_this_cluster
        yield Finding(Code.VISIBLE_DEVICES, fact, command.line, downgrade_to_warning=is_probable)


@for_each_step
def index_of_a_bound_gpu(body: Body, step: Step) -> Iterator[Finding]:
    if step.own_gpus != 1 or not step.spread or step.spread.tasks_per_node < 2:
        return
    picks = [word for word in step.command.words if "cuda:" in word.text]
    picks += filter(None, [step.arguments.value(*_PICKS_A_GPU), step.command.exported("CUDA_VISIBLE_DEVICES")])
    found = [_BY_RANK.search(word.text) for word in picks]
    code = (*step.command.words, *(redirection.target for redirection in step.command.redirections))
    found += [_BY_RANK_IN_PYTHON.search(word.text) for word in code]
    is_certain = any(found)
    if local_rank := step.arguments.value("local-rank") or step.command.exported("LOCAL_RANK"):
        found.append(_BY_RANK.search(local_rank.text))  # which most programs take for their GPU
    if rank := next(filter(None, found), None):
        fact = Said("rank-picks-bound-gpu", variable=f"${rank[1]}")
        yield Finding(Code.HIDDEN_GPU_INDEX, fact, step.line, downgrade_to_warning=not is_certain)


@for_each_step
def listed_beyond_job(body: Body, step: Step) -> Iterator[Finding]:
    if not step.gpus:
        return
    listed = step.launch.listed_gpus if step.launch else []
    beyond = [gpu for gpu in listed or _picked_by_program(step) if int(gpu) >= step.gpus]
    if beyond and len(listed) <= step.gpus:  # a longer list makes too many workers
        fact = Said("listed-beyond-job", gpus=step.gpus, device=beyond[0])
        yield Finding(Code.VISIBLE_DEVICES, fact, step.line, downgrade_to_warning=not listed)


def _picked_by_program(step: Step) -> list[str]:
    """Only by options that cannot be a count or a switch, as `--gpu 1` can."""
    told = [word.value or "" for name, word in step.arguments.values.items() if _NAMES_GPUS.fullmatch(name)]
    words = [word.value or "" for word in step.command.words if not step.is_probe]
    numbers = [number for text in told if re.fullmatch(r"\[?\d(, ?\d)*\]?", text) for number in re.findall(r"\d", text)]
    return numbers + [found[1] for text in words if (found := re.fullmatch(r"(?:\S+=)?cuda:(\d)", text))]


def mig_slices(body: Body) -> Iterator[Finding]:
    gpu, count = body.resources.gpu, body.layout.gpus_per_node or 0
    slices = gpu and count > 1 and read_name(gpu.type or "").slice and body.resources.exclusive is None
    if gpu and slices and not any(step.is_several for step in body.steps):
        yield Finding(Code.MIG_SLICES_DO_NOT_ADD_UP, Said("slices-do-not-add-up", slices=count), options=(gpu.option,))
