"""Programs that start another: where their own words end, and what they do to its variables and folder."""

import posixpath
import re
from typing import NamedTuple

from gputui.lint.shell.commands import Starter, StarterKind, StarterOption, Word
from gputui.lint.shell.state import (
    ALLEXPORT,
    ARGUMENTS,
    ERREXIT,
    PIPEFAIL,
    RANKS,
    Marks,
    Slot,
    State,
    Visibility,
    bare,
    known,
)

CLEANING_OPTIONS = ("e", "cleanenv", "C", "containall", "compat")  # of Apptainer
_LONGEST_FOLDER = 512
_MPI_RANKS = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "PMI_RANK")
_SIZES = {
    "SLURM_NTASKS": "ntasks",
    "SLURM_NPROCS": "ntasks",
    "SLURM_NNODES": "nodes",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
}
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpu-bind", "ntasks-per-gpu")
_FOLDER_OPTIONS = {"srun": ("chdir",), "mpirun": ("wdir", "wd"), "wrapper": ("chdir", "cwd", "directory")}


class _Syntax(NamedTuple):
    """How a starter's command line is written."""

    kind: StarterKind = "wrapper"
    valued: str = ""  # a pattern for the options whose value is the next word
    switches: str = ""  # or, for a program whose options mostly take one, for those that do not
    verbs: tuple[str, ...] = ()
    operands: int = 0
    clusters: bool = True  # `-n4` is `-n 4`


_SRUN_SHORT = dict(
    pair.split("=")
    for pair in """A=account B=extra-node-info b=begin C=constraint c=cpus-per-task D=chdir d=dependency
    E=preserve-env e=error G=gpus H=hold I=immediate i=input J=job-name K=kill-on-bad-exit k=no-kill L=licenses l=label
    M=clusters m=distribution N=nodes n=ntasks O=overcommit o=output p=partition Q=quiet q=qos r=relative S=core-spec
    s=oversubscribe T=threads t=time u=unbuffered v=verbose W=wait w=nodelist X=disable-status x=exclude
    Z=no-allocate""".split()  # noqa: SIM905
)
_SRUN = _Syntax(
    "srun",
    switches=r"-[EHhIKklOQsuVvXZ]|--(bcast|compress|contiguous|disable-status|exact|exclusive|external-launcher|help"
    r"|hold|immediate|interactive|kill-on-bad-exit|label|multi-prog|nice|no-[\w-]+|overcommit|overlap|oversubscribe"
    r"|preserve-env|propagate|pty|quiet|quit-on-interrupt|reboot|resv-ports|send-libs|spread-job|test-only|unbuffered"
    r"|usage|use-min-nodes|verbose|version|whole|x11|container-(mount-home|remap-root|writable|readonly|entrypoint))",
)
_MPIRUN = _Syntax(
    "mpirun",
    valued=r"--?(np?|c|N|H|x|f|d|ppn|rr-?n|perhost|hosts?|(host|machine|rank|config)file|rf|nper(node|socket)|wd(ir)?"
    r"|(map|rank|bind)-(by|to)|binding|prefix|path|output(-filename)?|g?envlist|bootstrap|launcher|iface|timeout|depth"
    r"|cpu-(bind|set|list)|cpus-per-(proc|rank)|app|stdin|tune|(g|prte|pmix)?mca|g?env)",
    clusters=False,
)
_TWO_VALUES = re.compile(r"(g|prte|pmix)?mca|g?env")
_CONDA = _Syntax(valued="-[npr]|--(name|prefix|cwd|root-prefix)", verbs=("run",))
_APPTAINER = _Syntax(
    "container",
    valued="-[BHWSos]|--(shell|bind|home|workdir|scratch|overlay|env|env-file|mount|pwd|cwd|app|no-mount|network|hostname"
    "|security|fusemount)",
    verbs=("exec", "run", "shell"),
    operands=1,
)
_DOCKER = _Syntax(
    "container",
    switches="-[itdP]|--(rm|privileged|init|interactive|tty|detach|read-only|gpu|mpi|nccl|cuda-mpi)",
    verbs=("run",),
    operands=1,
)
_SHELL = _Syntax("shell", valued="-[oO]|--(rcfile|init-file)")
_SYNTAXES = {
    "srun": _SRUN,
    "ssh": _Syntax("ssh", valued="-[BbcDEeFIiJLlmOopQRSWw]", operands=1),
    "env": _Syntax(valued="-[uC]|--(unset|chdir)"),
    "time": _Syntax(valued="-[fo]|--(format|output)"),
    "timeout": _Syntax(valued="-[sk]|--(signal|kill-after)", operands=1),
    "nice": _Syntax(valued="-n"),
    "sudo": _Syntax(valued="-[ugCD]"),
    "stdbuf": _Syntax(valued="-[ioe]"),
    "numactl": _Syntax(valued="-[NmCip]|--(cpunodebind|membind|physcpubind|interleave|preferred)"),
    "taskset": _Syntax(operands=1),
    "exec": _Syntax(valued="-a"),
    "xvfb-run": _Syntax(valued="-[nsefpw]"),
    "nsys": _Syntax(switches="--help", verbs=("profile",)),
    "uv": _Syntax(valued="-[pw]|--(with(-.*)?|python|project|directory|extra|group|package|env-file)", verbs=("run",)),
    "pixi": _Syntax(valued="-e|--(environment|manifest-path)", verbs=("run",)),
    "shifter": _Syntax("container", valued="-[iVemw]|--(image|volume|env|module|workdir)"),
    "enroot": _Syntax("container", valued="-[cem]|--(conf|env|mount|rc)", verbs=("start",), operands=1),
    **dict.fromkeys(("nohup", "setsid", "command"), _Syntax()),
    **dict.fromkeys(("poetry", "pipenv", "pdm"), _Syntax(verbs=("run",))),
    **dict.fromkeys(("conda", "mamba", "micromamba"), _CONDA),
    **dict.fromkeys(("apptainer", "singularity"), _APPTAINER),
    **dict.fromkeys(("docker", "podman", "podman-hpc"), _DOCKER),
    **dict.fromkeys(("mpirun", "mpiexec", "mpiexec.hydra", "orterun"), _MPIRUN),
    **dict.fromkeys(("bash", "sh", "dash", "zsh", "ksh"), _SHELL),
}
# Where one of these stands among an unknown program's words, that program is taken to start it.
_PROGRAM = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|horovodrun|vllm|srun|mpirun|mpiexec|bash")
_STARTS_NOTHING = re.compile(
    r"echo|printf|module|ml|pip[\d.]*|conda|mamba|micromamba|uv|pixi|poetry|pipenv|pdm|spack|pyenv|source|\.|which|type"
    r"|whereis|command|hash|cd|pushd|ls|ll|cat|cp|mv|ln|rm|mkdir|chmod|rsync|scp|tar|git|grep|egrep|find|sed|awk|man|ldd"
    r"|kill|pkill|killall|pgrep|ps|sbatch|salloc|qsub|make|cmake|virtualenv|mkvirtualenv|workon|activate|alias|test|\["
    r"|apt|apt-get|yum|use|vpkg_require|logger|sbcast|scl|-.*|apptainer|singularity|docker|podman|nsys|.*\.py|"
    r".*(submit|sbatch|queue).*|" + _PROGRAM.pattern
)
_FOLLOWS_A_PROGRAM = re.compile(r"-[cmu]|-np|--(nproc|nnodes|standalone|num.gpus).*|launch|serve|[^-].*\.py")
_SETTING = re.compile(r"[A-Za-z_]\w*=", re.ASCII)


class StarterCall(NamedTuple):
    """A command line, split into its starter and the command that this starts."""

    starter: Starter
    rest: list[Word]
    settings: dict[str, Word]  # the NAME=value of `env`


def split_starter(marks: Marks, words: list[Word], line: int) -> StarterCall | None:
    """Splits off the first program of a command, if it starts another."""
    syntax = _SYNTAXES.get(words[0].name)
    if syntax is None:
        return _unknown_wrapper(words, line)
    runs_a_file = syntax is _SHELL and words[1:] and words[1].text.endswith(".sh")
    if runs_a_file and (found := _unknown_wrapper(words[1:], line)):
        return found
    return _known_starter(marks, syntax, words, line)


def _known_starter(marks: Marks, syntax: _Syntax, words: list[Word], line: int) -> StarterCall | None:
    options: list[StarterOption] = []
    at = _read_options(marks, syntax, words, 1, options)
    if syntax.verbs:
        if at >= len(words) or words[at].text not in syntax.verbs:
            return None
        at = _read_options(marks, syntax, words, at + 1, options)
    operands = tuple(words[at : at + syntax.operands])
    at += syntax.operands
    if syntax.kind == "ssh":
        at = _read_options(marks, syntax, words, at, options)
    settings = {}
    while words[0].name in ("env", "time") and at < len(words) and (setting := _SETTING.match(words[at].marked)):
        settings[setting[0][:-1]] = marks.tail(words[at], setting.end())
        at += 1
    if words[0].text == "command" and options:  # `command -v` only asks
        return None
    named = tuple(option for option in options if option.name)
    complete = len(named) == len(options) and not _may_hide_options(syntax, operands, words[at:])
    return StarterCall(Starter(syntax.kind, line, tuple(words[:at]), named, operands, complete), words[at:], settings)


def _may_hide_options(syntax: _Syntax, operands: tuple[Word, ...], rest: list[Word]) -> bool:
    """Whether more options may be in an unknown word, or after a `:` that starts a second program."""
    if rest[1:] and any(word.splits and not word.text.startswith("-") for word in (*operands, rest[0])):
        return True
    return syntax.kind in ("srun", "mpirun") and any(word.text == ":" for word in rest)


def _takes_value(syntax: _Syntax, option: str) -> bool:
    return not re.fullmatch(syntax.switches, option) if syntax.switches else bool(re.fullmatch(syntax.valued, option))


def _read_options(marks: Marks, syntax: _Syntax, words: list[Word], at: int, options: list[StarterOption]) -> int:
    """Adds the options from `at` on, and gives where they end. One with no name stands for a word that may hold any."""
    while at < len(words):
        word, following = words[at], words[at + 1] if at + 1 < len(words) else None
        if word.text == "--":
            return at + 1
        if word.text.startswith("-") and word.text != "-":
            read = _long_option if word.text.startswith("--") or not syntax.clusters else _short_options
            at += read(marks, syntax, word, following, options)
        elif word.splits and following and _is_own(syntax, following):
            options.append(StarterOption("", word))
            at += 1
        else:
            break
    return at


def _long_option(
    marks: Marks, syntax: _Syntax, word: Word, following: Word | None, options: list[StarterOption]
) -> int:
    """Adds one option, and gives the number of words that it takes."""
    written, equals, _ = word.text.partition("=")
    name = written.lstrip("-").replace("_", "-")
    if not equals and following and _takes_value(syntax, written) and not following.text.startswith("--"):
        options.append(StarterOption(name, following))
        return 3 if syntax.kind == "mpirun" and _TWO_VALUES.fullmatch(name) and "=" not in following.text else 2
    options.append(StarterOption(name, marks.tail(word, word.marked.find("=") + 1) if equals else None))
    return 1


def _short_options(
    marks: Marks, syntax: _Syntax, word: Word, following: Word | None, options: list[StarterOption]
) -> int:
    """Adds the options of a word such as `-lN2`, and gives the number of words that they take."""
    for end, letter in enumerate(word.marked[1:20], 2):
        name, attached = _SRUN_SHORT.get(letter, letter) if syntax is _SRUN else letter, word.text[end:]
        if not letter.isascii():
            options.append(StarterOption("", word))
        elif _takes_value(syntax, f"-{letter}") or (syntax is _SRUN and letter in "IKk" and attached.isdigit()):
            options.append(StarterOption(name, marks.tail(word, end) if attached else following))
            return 1 if attached else 2
        else:
            options.append(StarterOption(name, None))
    return 1


def _is_own(syntax: _Syntax, word: Word) -> bool:
    """Whether an option that follows something unknown is the starter's. It is only if no program would have it."""
    name = word.text.partition("=")[0]
    if syntax is _SRUN:
        return name.startswith("--") and name[2:] in ("jobid", "gres", "mpi", "cpu-bind", "ntasks", "ntasks-per-node")
    return syntax is _APPTAINER and name in ("--nv", "--rocm", "--bind", "-B")


def _unknown_wrapper(words: list[Word], line: int) -> StarterCall | None:
    """Takes an unknown program for a starter if a well-known one, such as python, stands among its words."""
    if len(words) < 2 or _STARTS_NOTHING.fullmatch(words[0].name):
        return None
    for at, word in enumerate(words[1:40], 1):
        rest = words[at:]
        if word.text.endswith(".py") and " " not in word.text:
            break
        if _is_a_command_line(word):
            rest = [Word("sh", "sh"), Word("-c", "-c"), word]
        elif not _is_a_program(words[at - 1], rest):
            continue
        return StarterCall(Starter("unknown", line, tuple(words[:at]), complete=False), rest, {})
    return None


def _is_a_command_line(word: Word) -> bool:
    program, *rest = word.text.split(maxsplit=2) or [""]
    return bool(rest and _PROGRAM.fullmatch(program) and _FOLLOWS_A_PROGRAM.fullmatch(rest[0]))


def _is_a_program(before: Word, words: list[Word]) -> bool:
    word = words[0]
    if not words[1:] or not _PROGRAM.fullmatch(word.name) or word.text.startswith("-") or "=" in word.text:
        return False
    may_be_a_value = re.fullmatch(r"--?[A-Za-z][A-Za-z_-]*", before.text) and before.text != "--nv"
    return not may_be_a_value or bool(_FOLLOWS_A_PROGRAM.fullmatch(words[1].text))


def change_folder(state: State, target: Word | None) -> None:
    old = state.value("PWD")
    if target is None or target.globs or len(old) > _LONGEST_FOLDER:
        new = state.marks.unknown("computed", "$PWD")
    elif target.text.startswith("/") or known(target.marked[:1]) is None:
        new = target.marked
    else:
        new = f"{old}/{target.marked}"
    if known(new) is not None and bare(new) == new:
        new = posixpath.normpath(new)
    state.assign("OLDPWD", old)
    state.assign("PWD", new, export=True)


def enter(state: State, starter: Starter) -> None:
    """Gives the shell the variables and the folder that a starter leaves to its program."""
    if starter.kind == "srun":
        _enter_srun(state, starter)
    elif starter.kind in ("mpirun", "ssh"):
        _enter_mpirun_or_ssh(state, starter)
    elif starter.kind == "container":
        _enter_container(state, starter)
    elif starter.name == "env":
        if starter.has("i", "ignore-environment"):
            _withhold(state, [], slurm_passes=False)
        for option in starter.options:
            if option.name in ("u", "unset") and option.value:
                state.put(option.value.text, Slot((), True, state.line, state.sight.depth))
            elif option.name == "C":
                change_folder(state, option.value)
    if folder := starter.value(*_FOLDER_OPTIONS.get(starter.kind, ("pwd", "cwd", "workdir"))):
        change_folder(state, folder)


def new_shell(state: State, starter: Starter, arguments: list[Word]) -> None:
    """Starts an inner shell, which sees only exported variables and has modes of its own."""
    state.sight = state.sight._replace(depth=state.sight.depth + 1)
    state.assign_words(ARGUMENTS, arguments[1:])
    state.assign("0", arguments[0].marked if arguments else starter.name)
    modes = [option.value.text for option in starter.options if option.name == "o" and option.value]
    for name, letter, mode in ((ERREXIT, "e", "errexit"), (PIPEFAIL, "", "pipefail"), (ALLEXPORT, "a", "allexport")):
        state.assign_all(name, ["on" if starter.has(letter) or mode in modes else "off"])


def _withhold(state: State, kept: list[str], slurm_passes: bool) -> None:
    """Hides all variables but those that are kept."""
    slots = {name: state.get(name) for name in ("PWD", *kept)}
    depth = state.sight.depth + 1
    state.sight = Visibility(depth, depth, slurm_passes)
    for name, slot in slots.items():
        if slot and slot.exported is not False:
            state.put(name, slot._replace(depth=depth))


def _export(state: State, settings: list[str]) -> None:
    for setting in settings:
        name, equals, value = setting.partition("=")
        if equals and bare(name).isidentifier():
            state.assign(bare(name), value, export=True)


def _given(state: State, name: str, value: str) -> None:
    """Sets a variable as Slurm or MPI does, on no line of the script."""
    state.put(name, Slot((value,), True, 0, state.sight.depth))


def _moves(state: State, under: str, host: Word | None) -> None:
    """Notes that the program may run on another host."""
    state.under = under
    if host and "," not in host.text:
        state.host_here = host.marked
    elif state.job.nodes != 1:
        state.host_here = state.marks.unknown("own-host", "$HOSTNAME")
    _given(state, "HOSTNAME", state.host_here)


def _enter_srun(state: State, starter: Starter) -> None:
    if export := starter.value("export"):
        settings = export.marked.split(",")
        if export.value is not None and "ALL" not in export.text.upper().split(","):
            _withhold(state, list(map(bare, settings)), slurm_passes=True)
        _export(state, settings)
    tasks, host = starter.value("ntasks"), starter.value("nodelist")
    if not host and tasks and tasks.number == 1:  # one name for all who are told of it
        host = state.marks.word(state.marks.unknown("symbol", "${node}"))
    _moves(state, "srun", host)
    _given(state, "SLURMD_NODENAME", state.host_here)
    for name in RANKS:
        _given(state, name, state.marks.unknown("per-task", f"${name}"))
    _size_the_step(state, starter)


def _size_the_step(state: State, starter: Starter) -> None:
    """Sets the variables that count a step's tasks, nodes, CPUs and GPUs."""
    resized = not starter.complete or starter.has("ntasks", "nodes", "ntasks-per-node", "nodelist")
    for name, option in _SIZES.items():
        told = starter.value(option)
        if told and told.number is not None and starter.complete:
            _given(state, name, told.marked)
        elif told or (resized and option in ("ntasks", "nodes") and (option, state.job.nodes) != ("nodes", 1)):
            _given(state, name, state.marks.unknown("symbol", f"${name}"))
    if state.job.gpus_on_node != 0:
        _given(state, "CUDA_VISIBLE_DEVICES", state.marks.unknown("per-task", "$CUDA_VISIBLE_DEVICES"))
    per_task = state.get("SLURM_GPUS_PER_TASK")
    if starter.has(*_GPU_OPTIONS) or not starter.complete or (per_task and per_task.items):
        state.gpus_differ = True
        _given(state, "SLURM_GPUS_ON_NODE", state.marks.unknown("symbol", "$SLURM_GPUS_ON_NODE"))


def _enter_mpirun_or_ssh(state: State, starter: Starter) -> None:
    _moves(state, starter.kind, starter.operands[0] if starter.operands else None)
    if starter.kind == "ssh":
        state.gpus_differ = True
        _withhold(state, ["HOSTNAME"], slurm_passes=False)
        _given(state, "PWD", state.value("HOME"))
        return
    for name in _MPI_RANKS:
        _given(state, name, state.marks.unknown("per-task", f"${name}"))
    for name in RANKS:  # each MPI leaves something else in these
        _given(state, name, state.marks.unknown("symbol", f"${name}"))
    _export(state, [option.value.marked for option in starter.options if option.name == "x" and option.value])


def _enter_container(state: State, starter: Starter) -> None:
    is_apptainer = starter.is_apptainer
    names = ("env",) if is_apptainer else ("env", "e")
    settings = [option.value.marked for option in starter.options if option.name in names and option.value]
    if is_apptainer:
        settings = [setting for group in settings for setting in group.split(",")]
        for name in state.for_containers:
            if (slot := state.get(name)) and slot.items and slot.exported:
                settings.append(f"{name.partition('_')[2]}={slot.items[0]}")
        state.budget -= len(state.for_containers)
    cleans = starter.has(*CLEANING_OPTIONS) if is_apptainer else starter.name != "shifter"
    if cleans:
        _withhold(state, list(map(bare, settings)), slurm_passes=False)
    if (cleans and not is_apptainer) or starter.has("c", "contain", "C", "containall"):
        change_folder(state, None)
    _export(state, settings)
