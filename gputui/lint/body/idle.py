"""GPUs and nodes that a job holds, and that nothing in it can use."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gputui.lint.body.background import is_monitor
from gputui.lint.body.launchers import LIGHTNING, PYTHON, launch_in
from gputui.lint.body.reading import Body
from gputui.lint.body.steps import Step
from gputui.lint.body.tasks import is_lightning
from gputui.lint.body.workers import copies_of, gpu_option, reaches_nodes, workers_of
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.verdict.effective import ceiling

_REMOTE = re.compile(r"\b(srun|mpirun|mpiexec|ssh|pdsh|(?<!--)launcher|hostfile|deepy)\b")
_SPANS_GPUS = re.compile(r"(?i)device.map|(model|tensor|pipeline).parallel|gpus.per.(model|proc|worker|rank)")


class _Use(NamedTuple):
    """The most GPUs of a node that a step can use."""

    gpus: int
    because: Message
    line: int


def unused_gpus(body: Body) -> Iterator[Finding]:
    held, steps = body.asked_gpus, _work(body)
    if held < 2 or not steps or not body.is_whole:
        return
    uses = {step.command: use for step in steps if (use := _use(body, step))}
    beside = [step for step in steps if step.command.background and not _has_a_node_to_itself(body, step)]
    if len(uses) < len(steps) or any(step.command.repeats for step in beside):
        return
    at_once = {step.command for step in beside}
    used = max((use.gpus for command, use in uses.items() if command not in at_once), default=0)
    used += sum(uses[command].gpus for command in at_once)
    if all(step.named_gpus for step in steps):
        used = min(used, len({gpu for step in steps for gpu in step.named_gpus or ()}))
    if used < held:
        most = max(uses.values(), key=lambda use: use.gpus)
        yield Finding(Code.UNUSED_GPUS, Said("gpus-stay-idle", because=most.because, used=used, held=held), most.line)


def _work(body: Body) -> list[Step]:
    """Beside a launcher or the tasks of a Python program, a plain program is seldom the work."""
    steps = [step for step in body.steps if not step.is_probe and (step.launch or not is_monitor(step.command))]
    if any(step.launch or (step.is_python and step.spread and step.spread.tasks > 1) for step in steps):
        return [step for step in steps if step.is_several or _is_told_of_gpus(step)]
    return steps


def _is_told_of_gpus(step: Step) -> bool:
    """Or may be, inside a script."""
    is_told = any(re.search(r"gpus|\.sh$", word.text) for word in step.command.words)
    return bool(is_told or "CUDA_VISIBLE_DEVICES" in step.command.assigned or gpu_option(step) or _spans_gpus(step))


def _has_a_node_to_itself(body: Body, step: Step) -> bool:
    """As where a loop starts one run's launcher on each of the job's nodes."""
    if not step.launch or not step.command.started_by("srun", "ssh"):
        return False
    return body.layout.nodes > 1 and step.launch.options.number(*step.launch.launcher.nodes) == body.layout.nodes


def _use(body: Body, step: Step) -> _Use | None:
    return min(_bounds(body, step), key=lambda use: use.gpus, default=None)


def _spans_gpus(step: Step) -> bool:
    """Whether one process may use several."""
    return any(_SPANS_GPUS.search(word.text) for word in (step.launch.program if step.launch else step.command.words))


def _bounds(body: Body, step: Step) -> Iterator[_Use]:
    tasks = step.spread.tasks_per_node if step.spread else None
    if step.gpus and step.gpus < body.asked_gpus:
        yield _Use(step.gpus, Said("step-takes-gpus", gpus=step.gpus), step.line)
    if (named := step.named_gpus) and (tasks == 1 or not step.srun):
        line = step.command.variables["CUDA_VISIBLE_DEVICES"].line
        yield _Use(len(named), Said("variable-leaves-gpus", gpus=len(named)), line)
    if tasks is None or (_spans_gpus(step) and not step.launch):
        return
    if step.own_gpus:
        yield _Use(tasks * step.own_gpus, Said("tasks-are-bound", tasks=tasks, each=step.own_gpus), step.line)
    if step.launch:
        yield from _of_the_workers(body, step)
    elif is_lightning(body, step) and (devices := step.arguments.gpus(*LIGHTNING.per_node)):
        yield _Use(devices, Said("told-gpus", what="devices", gpus=devices), step.line)
    elif told := gpu_option(step):
        yield _Use(told.gpus, Said("told-gpus", what=told.name, gpus=told.gpus), step.line)
    elif step.starter and step.spread and tasks > 1 and step.is_python and not step.own_gpus:
        fact = Said("tasks-take-one-each", starter=step.starter.name, tasks=step.spread.tasks)
        yield _Use(ceiling(step.spread.tasks, step.spread.nodes if step.srun else body.layout.nodes), fact, step.line)


def _of_the_workers(body: Body, step: Step) -> Iterator[_Use]:
    workers = workers_of(body, step)
    if not step.launch or not workers or workers.by_default:
        return
    launcher, options, _ = step.launch
    if launcher.is_server and (not options.complete or options.has(*launcher.settings_file)):
        return  # another factor of its workers may be out of sight
    if not launcher.is_server and any(re.search(r"(?i)vllm|cuda:\d", word.text) for word in step.launch.program):
        return  # a trainer may keep a GPU for something beside its workers
    if (workers.on_a_node == 1 and _spans_gpus(step)) or launch_in(step.launch.program):
        return
    started = workers.on_a_node * copies_of(body, step)
    yield _Use(
        started,
        Said("starts-workers", launcher=step.launch.launcher.name, workers=started, by_default=False),
        step.line,
    )


def unused_nodes(body: Body) -> Iterator[Finding]:
    nodes = body.resources.min_nodes
    if nodes < 2 or not (body.layout.gpus_per_node or body.asked_gpus) or not body.steps or not body.is_whole:
        return
    if body.may_start_workers_unseen:
        return
    # A program may be handed the command that starts its workers.
    handed = [value for command in body.commands for value in command.assigned.values()]
    handed += [word for step in body.steps for word in step.command.words]
    reached = [count for step in body.steps if (count := _nodes_reached(body, step))]
    if len(reached) < len(body.steps) or max(reached) >= nodes or any(_REMOTE.search(word.text) for word in handed):
        return
    main = body.main_steps[-1]
    if max(reached) == 1 and not main.starter:
        yield Finding(Code.UNUSED_NODES, Said("first-node-only", nodes=nodes), main.line)
    else:
        yield Finding(Code.UNUSED_NODES, Said("some-nodes-only", used=max(reached), nodes=nodes), main.line)


def _nodes_reached(body: Body, step: Step) -> int | None:
    """None where it may be any number."""
    command = step.command
    if not step.spread or command.started_by("ssh") or (step.starter and body.runs_beside_others(step)):
        return None
    if reaches_nodes(body, step):
        workers = workers_of(body, step)
        return workers.nodes if workers else None
    if command.started_by("mpirun"):  # each MPI places its ranks in its own way
        return step.spread.tasks
    if step.starter or step.launch or PYTHON.fullmatch(command.name):
        return step.spread.nodes
    return 1 if body.main_steps[0].launch and command.name not in ("bash", "sh", "ray") else None
