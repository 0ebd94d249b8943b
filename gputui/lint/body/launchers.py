"""Programs that start a worker for each GPU, and the options in which each keeps its numbers."""

import re
import shlex
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from gputui.lint.shell.commands import ShellCommand, Word
from gputui.lint.shell.reader import trace_commands

Names = tuple[str, ...]  # of options: without their first dashes, and with - for _

PYTHON = re.compile(r"i?python[\d.]*")


class Launcher(NamedTuple):
    """A program that starts workers, and the names of its options."""

    name: str
    called: str  # a pattern for the program or module
    verb: str = ""  # a pattern for the words that follow the program's name
    per_node: Names = ()  # workers on each node
    in_all: tuple[Names, ...] = ()  # the factors of the number of workers on all nodes
    replicas: Names = ()  # one more factor, which other options may put aside
    devices: Names = ()  # a list of GPUs
    nodes: Names = ()
    rank: Names = ()
    address: Names = ()
    port: Names = ()
    hosts: Names = ()  # with these it starts its workers on the other nodes itself
    settings_file: Names = ()
    default_workers: int | None = None  # None: one for each GPU, or as a file says
    default_port: int | None = None
    joins_by_options: bool = False  # a copy runs on each node, and only its options tell it of the others
    is_server: bool = False  # its workers may lie on any node
    owns_all_words: bool = False  # its options may follow the script, or there is none


TORCHRUN = Launcher(
    "torchrun",
    "torchrun",
    per_node=("nproc-per-node",),
    nodes=("nnodes",),
    rank=("node-rank",),
    address=("rdzv-endpoint", "master-addr"),
    port=("master-port",),
    default_workers=1,
    default_port=29500,
    joins_by_options=True,
)
ACCELERATE = Launcher(
    "accelerate",
    r"accelerate([-.]launch|\.commands\.launch)?",
    verb="launch",
    in_all=(("num-processes",),),
    devices=("gpu-ids",),
    nodes=("num-machines",),
    rank=("machine-rank",),
    address=("main-process-ip",),
    port=("main-process-port",),
    hosts=("deepspeed-hostfile", "use-deepspeed", "mpirun-hostfile"),
    settings_file=("config-file",),
    default_port=29500,
    joins_by_options=True,
)
DEEPSPEED = Launcher(
    "deepspeed",
    r"deepspeed(\.launcher\.runner)?",
    per_node=("num-gpus", "num-accelerators"),
    devices=("include", "i"),
    nodes=("num-nodes",),
    rank=("node-rank",),
    address=("master-addr",),
    port=("master-port",),
    hosts=("hostfile", "H", "launcher"),
    default_port=29500,
)
HOROVODRUN = Launcher(
    "horovodrun",
    "horovodrun",
    in_all=(("np", "num-proc"),),
    hosts=("H", "hosts", "hostfile", "host-discovery-script"),
)
VLLM = Launcher(
    "vllm",
    r"vllm(\.entrypoints\.[\w.]*(api_server|run_batch))?",
    verb="serve|run-batch|bench (throughput|latency)",
    in_all=(("tensor-parallel-size", "tp"), ("pipeline-parallel-size", "pp"), ("prefill-context-parallel-size", "pcp")),
    replicas=("data-parallel-size", "dp"),
    nodes=("nnodes", "n"),
    rank=("node-rank", "r"),
    address=("master-addr", "data-parallel-address", "dpa"),
    port=("port",),
    settings_file=("config",),
    default_workers=1,
    default_port=8000,
    is_server=True,
    owns_all_words=True,
)
SGLANG = VLLM._replace(
    name="sglang",
    called=r"sglang(\.launch_server)?",
    verb="serve",
    in_all=(("tp-size", "tp", "tensor-parallel-size"), ("pp-size", "pp", "pipeline-parallel-size")),
    replicas=("dp-size", "dp", "data-parallel-size"),
    address=("dist-init-addr", "nccl-init-addr"),
    settings_file=("config", "num-gpus"),  # with the second it serves a diffusion model, which is laid out otherwise
    default_port=30000,
)
FABRIC = Launcher(
    "fabric",
    "fabric",
    verb="run( model)?",
    per_node=("devices",),
    nodes=("num-nodes",),
    rank=("node-rank",),
    address=("main-address",),
    port=("main-port",),
    default_workers=1,
    default_port=29400,
    joins_by_options=True,
    owns_all_words=True,
)
LAUNCHERS = (
    TORCHRUN,
    TORCHRUN._replace(name="torch.distributed.run", called=r"torch\.distributed\.run"),
    TORCHRUN._replace(name="torch.distributed.launch", called=r"torch\.distributed\.launch"),
    ACCELERATE,
    DEEPSPEED,
    HOROVODRUN,
    VLLM,
    SGLANG,
    FABRIC,
    FABRIC._replace(name="lightning", called="lightning", verb="run model"),
    TORCHRUN._replace(name="tune", called="tune", verb="run", default_workers=None, default_port=None),
    Launcher("colossalai", "colossalai", "run", per_node=("nproc-per-node",), hosts=("host", "hosts", "hostfile")),
)
# Lightning is a library, known by its options. srun starts its workers, or else the program does.
LIGHTNING = Launcher(
    "Lightning", "", per_node=("trainer.devices", "devices"), nodes=("trainer.num-nodes", "num-nodes", "nodes")
)

_LOCAL_REPLICAS = ("data-parallel-size-local", "dpl")
_ONE_LOCAL_REPLICA = ("data-parallel-rank", "dpn", "data-parallel-external-lb", "dpe")
_OTHER_OPTIONS = (*_LOCAL_REPLICAS, *_ONE_LOCAL_REPLICA, "rdzv-backend", "standalone")
_GPU_LIST = re.compile(r"\[\d+(, ?\d+)*\]|\d+,(\d+(,\d+)*,?)?")
_BY_PROGRAM = re.compile("|".join(f"(?P<row{at}>{row.called})" for at, row in enumerate(LAUNCHERS)))
# The launchers' options that take no value, and so may stand just before the program.
_SWITCH = re.compile(
    r"[mq]|standalone|module|run-path|no-(?!.*-addr)[\w-]+|use-[\w-]+|multi-gpu|cpu|debug|quiet|same-network|verbose"
    r"|gloo|mpi|force-multi|autotune|bind-cores-to-rank"
)


class ProgramOptions(NamedTuple):
    """A program's own options, by name. A switch has itself for its value."""

    values: dict[str, Word]
    complete: bool = True  # false where more may hide in something unknown

    def has(self, *names: str) -> bool:
        return any(name in self.values for name in names)

    def value(self, *names: str) -> Word | None:
        return next((self.values[name] for name in names if name in self.values), None)

    def number(self, *names: str) -> int | None:
        value = self.value(*names)
        return value.number if value else None

    def gpus(self, *names: str) -> int | None:
        """A number, or the length of a list such as `0,1` or `[0]`."""
        value = self.value(*names)
        listed = _GPU_LIST.fullmatch(value.value or "") if value else None
        return len(re.findall(r"\d+", listed[0])) if listed else self.number(*names)


class LauncherCall(NamedTuple):
    """A launcher as one command calls it."""

    launcher: Launcher
    options: ProgramOptions
    program: tuple[Word, ...]

    @property
    def counts(self) -> list[Word]:
        """The values whose product is the number of workers."""
        launcher = self.launcher
        told = (self.options.value(*names) for names in (launcher.per_node, *launcher.in_all, launcher.replicas))
        return [word for word in told if word]

    @property
    def listed_gpus(self) -> list[str]:
        listed = self.options.value(*self.launcher.devices)
        found = re.fullmatch(r"(?:localhost:)?(\d{1,9}(?:,\d{1,9})*)", listed.value or "") if listed else None
        return found[1].split(",") if found else []


def target_of(words: Sequence[Word]) -> tuple[Word, ...]:
    """The words from the script or module on, past Python or an unknown variable."""
    at = 0
    while at + 1 < len(words) and (PYTHON.fullmatch(words[at].name) or is_unknown(words[at])):
        at += 1
        while at + 1 < len(words) and words[at].text.startswith("-"):
            at += 2 if words[at].text in ("-W", "-X") else 1
    return tuple(words[at:] or words[-1:])


def is_unknown(program: Word) -> bool:
    return bool(program.unknowns) and (program.text.startswith("$") and "/" not in program.text)


def launch_of(command: ShellCommand) -> LauncherCall | None:
    launch = launch_in(command.words)
    if launch and launch.launcher.address == TORCHRUN.address:
        return launch._replace(options=launch.options._replace(values=_from_variables(command) | launch.options.values))
    return launch


def launcher_in(words: Sequence[str]) -> str | None:
    """The name of the launcher that a command line starts, even behind a shell, `env`, `uv run` or a container."""
    launches = (launch_in(command.words) for command in trace_commands(shlex.join(words)).commands)
    return next((launch.launcher.name for launch in launches if launch), None)


def launch_in(words: Sequence[Word]) -> LauncherCall | None:
    if not words:
        return None
    program, *rest = target_of(words)
    found = _BY_PROGRAM.fullmatch(program.name)
    if not found or not found.lastgroup:
        return None
    launcher = LAUNCHERS[int(found.lastgroup.removeprefix("row"))]
    if launcher.verb and program.name == launcher.name:
        verb = re.match(f"(?:{launcher.verb}) ", "".join(f"{word.text} " for word in rest[:2]))
        if not verb:
            return None
        rest = rest[verb[0].count(" ") :]
        if launcher.is_server and verb[0] != "serve ":
            launcher = launcher._replace(default_port=None)
    if any(word.text in ("--help", "--version", "--check-build") for word in rest[:1]):
        return None
    end = len(rest) if launcher.owns_all_words else _end_of_options(rest)
    values, complete = options_in(rest[:end])
    may_hide = end < len(rest) and is_unknown(rest[end])
    options = ProgramOptions(
        {_in_full(launcher, name): value for name, value in values.items()}, complete and not may_hide
    )
    return LauncherCall(_as_told(launcher, options), options, tuple(rest[end:]))


def _in_full(launcher: Launcher, option: str) -> str:
    """Completes an option's name as argparse does, which takes any start that fits only one."""
    if len(option) < 3:
        return option
    groups = (launcher.per_node, *launcher.in_all, launcher.replicas, launcher.nodes, launcher.rank, launcher.port)
    names = [*chain(*groups), *launcher.address, *_OTHER_OPTIONS]
    fitting = sorted((name for name in names if name.startswith(option)), key=len)
    return fitting[0] if fitting and all(name.startswith(fitting[0]) for name in fitting) else option


def _as_told(launcher: Launcher, options: ProgramOptions) -> Launcher:
    """Adapts the launcher to those of its options that change how it works."""
    if launcher is DEEPSPEED and options.has("no-ssh"):
        return launcher._replace(hosts=(), joins_by_options=True)
    if not launcher.is_server:
        return launcher
    if options.has("enable-dp-attention"):  # SGLang's replicas then share the GPUs of one
        launcher = launcher._replace(replicas=())
    if options.has(*launcher.nodes) and options.number(*launcher.nodes) != 1:
        return launcher._replace(joins_by_options=True)
    if options.has(*_LOCAL_REPLICAS, *_ONE_LOCAL_REPLICA):  # vLLM then starts only this node's share
        return launcher._replace(replicas=_LOCAL_REPLICAS)
    return launcher


def _from_variables(command: ShellCommand) -> dict[str, Word]:
    """The options that torchrun takes from its environment, as PET_NNODES for --nnodes."""
    names = (*TORCHRUN.per_node, *TORCHRUN.nodes, *TORCHRUN.rank, *TORCHRUN.address, *TORCHRUN.port, "rdzv-backend")
    told = {name: command.variables.get(f"PET_{name.upper().replace('-', '_')}") for name in names}
    return {name: variable.value for name, variable in told.items() if variable and variable.exported is not False}


def options_in(words: Sequence[Word]) -> ProgramOptions:
    """Reads options that are written as `--name value`, `--name=value` or, as Hydra has it, `name=value`."""
    values, complete, is_value = {}, True, False
    for word, following in zip(words, (*words[1:], None)):
        name, equals, text = word.text.partition("=")
        if equals:
            values[_plain(name)] = _part(word, text)
        elif name.startswith("-"):
            values[_plain(name)] = following if following and not following.text.startswith("--") else word
        elif word.splits and not is_value:
            complete = False
        is_value = name.startswith("-") and not equals
    return ProgramOptions(values, complete)


def _plain(option: str) -> str:
    return option.lstrip("-+").replace("_", "-")


def _part(word: Word, text: str) -> Word:
    return word._replace(text=text, by_default=word.by_default and word.by_default.partition("=")[2])


def _end_of_options(words: Sequence[Word]) -> int:
    wants_value = False
    for at, word in enumerate(words):
        if word.text == "--":
            return at + 1
        is_option = word.text.startswith("-")
        if not is_option and (not wants_value or word.text.endswith(".py")):
            return at
        wants_value = is_option and "=" not in word.text and not _SWITCH.fullmatch(_plain(word.text))
    return len(words)
