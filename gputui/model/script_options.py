"""The options of a generated script, and its launchers.

An option's row gives its flag, its help, its completion, its field on the screen and its key in a preset. What it adds
to a script is in `scripts/`. `gputui --help` reads this module, so it imports nothing but `typing`.
"""

from typing import Annotated, Literal, NamedTuple

LauncherName = Literal["single", "per-gpu", "torchrun", "share"]
ProjectTool = Literal["uv", "pixi"]
EnvironmentKind = Literal["venv", "conda", ProjectTool]  # each is the name of a script option
ENVIRONMENT_KINDS: tuple[EnvironmentKind, ...] = ("venv", "uv", "pixi", "conda")  # on the PATH, the earlier wins
PROJECT_TOOLS: tuple[ProjectTool, ...] = ("pixi", "uv")


class ScriptLauncher(NamedTuple):
    about: str
    spans_nodes: bool = False  # srun starts it on every node, and each node must have as many GPUs
    task_per_gpu: bool = False


SCRIPT_LAUNCHERS: dict[LauncherName, ScriptLauncher] = {
    "single": ScriptLauncher("One process sees all the GPUs."),
    "per-gpu": ScriptLauncher(
        "One task for each GPU: for Lightning, JAX and MPI.", spans_nodes=True, task_per_gpu=True
    ),
    "torchrun": ScriptLauncher("One torchrun on each node, with a worker for each GPU.", spans_nodes=True),
    "share": ScriptLauncher("Several processes on one GPU, sharing its VRAM. F1 has the cluster's other ways."),
}
_, *_OTHERS, _LAST = SCRIPT_LAUNCHERS


class ScriptOption(NamedTuple):
    usage: str  # the flag, and the name of its value if it takes one
    kind: Literal["tick", "count", "port", "path", "names", "launcher", "sweeps"]  # how its value is typed and read
    help: str
    label: str  # on the screen
    about: str  # on the screen
    offered: Literal["", "modules", EnvironmentKind] = ""  # what this machine has of these serves as an example

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]


class Sweep(NamedTuple):
    name: str
    values: tuple[str, ...]


class Project(NamedTuple):
    """An environment of a uv or pixi project, as this machine has it."""

    tool: ProjectTool
    command: str  # the tool's path; empty if it was not found
    manifest: str
    prefix: str  # the environment's folder
    is_installed: bool
    name: str = "default"  # pixi's for it

    @property
    def folder(self) -> str:
        return self.manifest.rpartition("/")[0] or "/"


class ScriptOptions(NamedTuple):
    """What a generated script does around the program. The help and the screen list the options in this order."""

    launcher: Annotated[
        LauncherName,
        ScriptOption(
            "--launcher NAME",
            "launcher",
            help=f"single (the default), {', '.join(_OTHERS)} or {_LAST}",
            label="Launcher",
            about="",  # each launcher has its own
        ),
    ] = "single"
    copies: Annotated[
        int,
        ScriptOption(
            "--copies N",
            "count",
            help="with --launcher share: how many processes",
            label="Copies",
            about="With the share launcher: how many processes, each with $COPY and a log.",
        ),
    ] = 2
    stage: Annotated[
        str,
        ScriptOption(
            "--stage DIR",
            "path",
            help="copy a data set to each node's local disk, as $DATA_DIR",
            label="Stage",
            about="A folder to copy to each node's local disk, as $DATA_DIR.",
        ),
    ] = ""
    modules: Annotated[
        tuple[str, ...],
        ScriptOption(
            "--module NAME",
            "names",
            help="load a module first; may be repeated",
            label="Modules",
            about="Modules to load, with blanks between.",
            offered="modules",
        ),
    ] = ()
    venv: Annotated[
        str,
        ScriptOption(
            "--venv DIR",
            "path",
            help="activate a virtual environment",
            label="Venv",
            about="The folder of a virtual environment to activate.",
            offered="venv",
        ),
    ] = ""
    conda: Annotated[
        str,
        ScriptOption(
            "--conda NAME",
            "path",
            help="activate a conda environment",
            label="Conda",
            about="A conda environment to activate.",
            offered="conda",
        ),
    ] = ""
    uv: Annotated[
        str,
        ScriptOption(
            "--uv DIR",
            "path",
            help="use the environment of the uv project in this folder",
            label="uv",
            about="The folder of a uv project, whose environment is used as it is.",
            offered="uv",
        ),
    ] = ""
    pixi: Annotated[
        str,
        ScriptOption(
            "--pixi DIR[:ENV]",
            "path",
            help="use an environment of the pixi project in this folder",
            label="pixi",
            about="The folder of a pixi project, or FOLDER:NAME for another environment than its default.",
            offered="pixi",
        ),
    ] = ""
    apptainer: Annotated[
        str,
        ScriptOption(
            "--apptainer IMAGE",
            "path",
            help="run inside a container",
            label="Image",
            about="An Apptainer image to run inside.",
        ),
    ] = ""
    checkpoint: Annotated[
        bool,
        ScriptOption(
            "--checkpoint",
            "tick",
            help="send USR1 before the time limit, and requeue a program that handles it",
            label="Checkpoint",
            about="Send USR1 before the time limit, and requeue a program that handles it.",
        ),
    ] = False
    runs: Annotated[
        int,
        ScriptOption(
            "--runs N",
            "count",
            help="with --checkpoint: the most runs in all, 10 by default",
            label="Runs",
            about="With Checkpoint: the most runs in all, the first included.",
        ),
    ] = 10
    monitor: Annotated[
        bool,
        ScriptOption(
            "--monitor",
            "tick",
            help="log GPU load and memory, for `gputui review`",
            label="Monitor",
            about="Log GPU load and memory, for the Jobs tab and gputui review.",
        ),
    ] = False
    nsys: Annotated[
        bool,
        ScriptOption(
            "--nsys",
            "tick",
            help="run under Nsight Systems",
            label="Nsight Systems",
            about="Run under nsys profile.",
        ),
    ] = False
    check_gpus: Annotated[
        bool,
        ScriptOption(
            "--check-gpus",
            "tick",
            help="stop at once if no GPU is visible",
            label="Check GPUs",
            about="Stop at once if no GPU is visible.",
        ),
    ] = False
    jupyter: Annotated[
        bool,
        ScriptOption(
            "--jupyter",
            "tick",
            help="start a notebook server, and print the ssh line to reach it",
            label="Jupyter",
            about="Start a notebook server beside the program.",
        ),
    ] = False
    editor: Annotated[
        bool,
        ScriptOption(
            "--editor",
            "tick",
            help="hold a GPU for your own editor, until it is no longer used",
            label="Editor",
            about="In place of a program: hold the GPU for your own editor, over ssh.",
        ),
    ] = False
    port: Annotated[
        int,
        ScriptOption(
            "--port N",
            "port",
            help="the program serves on this port; `gputui jobs` shows how to reach it",
            label="Port",
            about="The port that the program serves on. The Jobs tab then shows how to reach it.",
        ),
    ] = 0
    sweeps: Annotated[
        tuple[Sweep, ...],
        ScriptOption(
            "--sweep NAME=A,B",
            "sweeps",
            help="a task for each value, or NAME=1..5; {NAME} in the program takes it; may be repeated",
            label="Sweep",
            about="Such as lr=0.1,0.01 seed=1..5: a task for each combination. {lr} in the program takes the value.",
        ),
    ] = ()

    @property
    def is_session(self) -> bool:
        """Whether it is a notebook or an editor job, which needs no program."""
        return self.jupyter or self.editor

    @property
    def environment(self) -> tuple[EnvironmentKind, str] | None:
        """The option that decides which Python runs, and its value."""
        return next(((kind, getattr(self, kind)) for kind in ENVIRONMENT_KINDS if getattr(self, kind)), None)


SCRIPT_OPTIONS: dict[str, ScriptOption] = {
    name: annotated.__metadata__[0] for name, annotated in ScriptOptions.__annotations__.items()
}
