"""Programs that start another, and where their own words end."""

import re
from typing import NamedTuple

from gputui.lint.shell.marks import Marks
from gputui.lint.shell.model import Option, Starter, StarterKind, Word


class _Row(NamedTuple):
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
_SRUN = _Row(
    "srun",
    switches=r"-[EHhIKklOQsuVvXZ]|--(bcast|compress|contiguous|disable-status|exact|exclusive|external-launcher|help"
    r"|hold|immediate|interactive|kill-on-bad-exit|label|multi-prog|nice|no-[\w-]+|overcommit|overlap|oversubscribe"
    r"|preserve-env|propagate|pty|quiet|quit-on-interrupt|reboot|resv-ports|send-libs|spread-job|test-only|unbuffered"
    r"|usage|use-min-nodes|verbose|version|whole|x11|container-(mount-home|remap-root|writable|readonly|entrypoint))",
)
_MPIRUN = _Row(
    "mpirun",
    valued=r"--?(np?|c|N|H|x|f|d|ppn|rr-?n|perhost|hosts?|(host|machine|rank|config)file|rf|nper(node|socket)|wd(ir)?"
    r"|(map|rank|bind)-(by|to)|binding|prefix|path|output(-filename)?|g?envlist|bootstrap|launcher|iface|timeout|depth"
    r"|cpu-(bind|set|list)|cpus-per-(proc|rank)|app|stdin|tune|(g|prte|pmix)?mca|g?env)",
    clusters=False,
)
_TWO_VALUES = re.compile(r"(g|prte|pmix)?mca|g?env")
_CONDA = _Row(valued="-[npr]|--(name|prefix|cwd|root-prefix)", verbs=("run",))
_APPTAINER = _Row(
    "container",
    valued="-[BHWSos]|--(shell|bind|home|workdir|scratch|overlay|env|env-file|mount|pwd|cwd|app|no-mount|network|hostname"
    "|security|fusemount)",
    verbs=("exec", "run", "shell"),
    operands=1,
)
_DOCKER = _Row(
    "container",
    switches="-[itdP]|--(rm|privileged|init|interactive|tty|detach|read-only|gpu|mpi|nccl|cuda-mpi)",
    verbs=("run",),
    operands=1,
)
_SHELL = _Row("shell", valued="-[oO]|--(rcfile|init-file)")
_ROWS = {
    "srun": _SRUN,
    "ssh": _Row("ssh", valued="-[BbcDEeFIiJLlmOopQRSWw]", operands=1),
    "env": _Row(valued="-[uC]|--(unset|chdir)"),
    "time": _Row(valued="-[fo]|--(format|output)"),
    "timeout": _Row(valued="-[sk]|--(signal|kill-after)", operands=1),
    "nice": _Row(valued="-n"),
    "sudo": _Row(valued="-[ugCD]"),
    "stdbuf": _Row(valued="-[ioe]"),
    "numactl": _Row(valued="-[NmCip]|--(cpunodebind|membind|physcpubind|interleave|preferred)"),
    "taskset": _Row(operands=1),
    "exec": _Row(valued="-a"),
    "xvfb-run": _Row(valued="-[nsefpw]"),
    "nsys": _Row(switches="--help", verbs=("profile",)),
    "uv": _Row(valued="-[pw]|--(with(-.*)?|python|project|directory|extra|group|package|env-file)", verbs=("run",)),
    "pixi": _Row(valued="-e|--(environment|manifest-path)", verbs=("run",)),
    "shifter": _Row("container", valued="-[iVemw]|--(image|volume|env|module|workdir)"),
    "enroot": _Row("container", valued="-[cem]|--(conf|env|mount|rc)", verbs=("start",), operands=1),
    **dict.fromkeys(("nohup", "setsid", "command"), _Row()),
    **dict.fromkeys(("poetry", "pipenv", "pdm"), _Row(verbs=("run",))),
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


class Peeled(NamedTuple):
    starter: Starter
    rest: list[Word]
    settings: dict[str, Word]  # the NAME=value of `env`


def peel(marks: Marks, words: list[Word], line: int) -> Peeled | None:
    row = _ROWS.get(words[0].name)
    if row is None:
        return _unknown_wrapper(words, line)
    if row is _SHELL and words[1:] and words[1].text.endswith(".sh") and (found := _unknown_wrapper(words[1:], line)):
        return found
    options: list[Option] = []
    at = _read_options(marks, row, words, 1, options)
    if row.verbs:
        if at >= len(words) or words[at].text not in row.verbs:
            return None
        at = _read_options(marks, row, words, at + 1, options)
    operands = tuple(words[at : at + row.operands])
    at += row.operands
    if row.kind == "ssh":
        at = _read_options(marks, row, words, at, options)
    settings = {}
    while words[0].name in ("env", "time") and at < len(words) and (setting := _SETTING.match(words[at].marked)):
        settings[setting[0][:-1]] = marks.tail(words[at], setting.end())
        at += 1
    if words[0].text == "command" and options:
        return None
    hiding = any(word.splits and not word.text.startswith("-") for word in (*operands, *words[at : at + 1]))
    complete = not (hiding and at + 1 < len(words)) and not any(option.name == "" for option in options)
    complete &= not (row.kind in ("srun", "mpirun") and any(word.text == ":" for word in words[at:]))
    named = tuple(option for option in options if option.name)
    return Peeled(Starter(row.kind, line, tuple(words[:at]), named, operands, complete), words[at:], settings)


def _takes_value(row: _Row, option: str) -> bool:
    return not re.fullmatch(row.switches, option) if row.switches else bool(re.fullmatch(row.valued, option))


def _read_options(marks: Marks, row: _Row, words: list[Word], at: int, options: list[Option]) -> int:
    """An option without a name stands for a word that may hold any."""
    while at < len(words):
        word, following = words[at], words[at + 1] if at + 1 < len(words) else None
        if word.text == "--":
            return at + 1
        if not word.text.startswith("-") or word.text == "-":
            if not (word.splits and following and _is_own(row, following)):
                break
            options.append(Option("", word))
            at += 1
            continue
        at += 1
        name, equals, _ = word.text.partition("=")
        if word.text.startswith("--") or not row.clusters:
            value = marks.tail(word, word.marked.find("=") + 1) if equals else None
            if not equals and following and _takes_value(row, name) and not following.text.startswith("--"):
                value, at = following, at + 1
                at += row.kind == "mpirun" and bool(_TWO_VALUES.fullmatch(name.lstrip("-"))) and "=" not in value.text
            options.append(Option(name.lstrip("-").replace("_", "-"), value))
            continue
        for place, letter in enumerate(word.marked[1:20], 2):
            name = _SRUN_SHORT.get(letter, letter) if row is _SRUN else letter
            if not letter.isascii():
                options.append(Option("", word))
            elif _takes_value(row, f"-{letter}") or (row is _SRUN and letter in "IKk" and word.text[place:].isdigit()):
                attached = bool(word.text[place:])
                options.append(Option(name, marks.tail(word, place) if attached else following))
                at += not attached
                break
            else:
                options.append(Option(name, None))
    return at


def _is_own(row: _Row, word: Word) -> bool:
    """After something unknown, an option is the starter's only if no program would have it."""
    name = word.text.partition("=")[0]
    if row is _SRUN:
        return name.startswith("--") and name[2:] in ("jobid", "gres", "mpi", "cpu-bind", "ntasks", "ntasks-per-node")
    return row is _APPTAINER and name in ("--nv", "--rocm", "--bind", "-B")


def _unknown_wrapper(words: list[Word], line: int) -> Peeled | None:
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
        return Peeled(Starter("unknown", line, tuple(words[:at]), complete=False), rest, {})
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
