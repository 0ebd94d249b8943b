"""What common programs print, and which files they make, as far as their words show."""

import posixpath
import re
from collections.abc import Callable
from itertools import pairwise

from gputui.lint.shell.commands import Redirection, Word
from gputui.lint.shell.quoting import unescaped
from gputui.lint.shell.state import MOST_WORDS, TOO_MUCH, Marks, State, bare, sources_in

_NODE_LISTS = ("SLURM_JOB_NODELIST", "SLURM_NODELIST")
_EVERY_OPERAND = ("mkdir", "touch", "tee", "mkfifo", "virtualenv")
_LAST_OPERAND = ("cp", "mv", "ln", "rsync", "scp", "install")
_OUTPUT_OPTIONS = ("-o", "-O", "--output", "--out", "--output-dir", "--output_dir", "--prefix")


def printed(state: State, words: list[Word], given: str | None) -> str | None:
    """What a command prints, as a marked string, given what it reads. None if that is not known."""
    name, arguments = words[0].name, words[1:]
    if name in _PRINTERS:
        return _PRINTERS[name](state, arguments)
    texts = [word.text for word in arguments if word.value is not None]
    if name not in _FILTERS or given is None or len(texts) < len(arguments):
        return None
    return _FILTERS[name](state, texts, given)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _echo(state: State, words: list[Word]) -> str | None:
    flags = ""
    if words and re.fullmatch("-[neE]+", words[0].text):
        flags, words = words[0].text, words[1:]
    text = " ".join(TOO_MUCH if word.globs else word.marked for word in words) + ("" if "n" in flags else "\n")
    return unescaped(text) if "e" in flags else text


def _seq(state: State, words: list[Word]) -> str | None:
    separator = "\n"
    if words and words[0].text.startswith("-s") and all(word.value for word in words) and len(words) > 1:
        separator, words = (words[0].text[2:], words[1:]) if words[0].text[2:] else (words[1].text, words[2:])
    bounds = [int(word.text) for word in words if re.fullmatch("-?[0-9]{1,9}", word.value or "")]
    if len(bounds) != len(words) or not 1 <= len(bounds) <= 3:
        return None
    first, step, last = bounds[0] if bounds[1:] else 1, bounds[1] if bounds[2:] else 1, bounds[-1]
    numbers = range(first, last + (1 if step > 0 else -1), step or 1)
    if not step or len(numbers) > MOST_WORDS or len(separator) > 8:
        return None
    return separator.join(map(str, numbers)) + "\n" if numbers else ""


def _hostname(state: State, words: list[Word]) -> str | None:
    return state.host_here + "\n" if all(word.text.startswith("-") for word in words) else None


def _scontrol(state: State, words: list[Word]) -> str | None:
    texts = [word.text for word in words]
    if texts[:2] not in (["show", "hostnames"], ["show", "hostname"]):
        return None
    if words[2:] and texts[2:] not in ([state.marks.word(state.value(name)).text] for name in _NODE_LISTS):
        return None
    nodes = state.job.nodes
    if not nodes or nodes > MOST_WORDS:
        return _lines([state.host(0), state.marks.unknown("output", "${nodes…}")])
    state.budget -= nodes
    return _lines([state.host(index) for index in range(nodes)])


def _nvidia_smi(state: State, words: list[Word]) -> str | None:
    options, gpus = " ".join(word.text for word in words), state.job.gpus_on_node
    if not gpus or gpus > 64 or state.gpus_differ:
        return None
    if options in ("-L", "--list-gpus"):
        return _lines([f"GPU {index}: {state.marks.unknown('symbol', '${card}')}" for index in range(gpus)])
    query = re.fullmatch(r"--query-gpu=(index|name|gpu_name|uuid|count) --format=csv,noheader(,nounits)?", options)
    if query and query[1] == "index":
        return _lines(list(map(str, range(gpus))))
    if query:
        return _lines([str(gpus) if query[1] == "count" else state.marks.unknown("symbol", "${card}")] * gpus)
    return None


def _which(state: State, words: list[Word]) -> str | None:
    if len(words) != 1 or not words[0].value:
        return None
    return f"{state.marks.unknown('symbol', '${bin}')}/{words[0].name}\n"


def _dirname(state: State, words: list[Word]) -> str | None:
    words = [word for word in words if word.text != "--"]
    path = (words[0].value or "").rstrip("/") if len(words) == 1 else ""
    return f"{posixpath.dirname(path) or '.'}{sources_in(words[0].marked)}\n" if path else None


def _wc(state: State, options: list[str], given: str) -> str | None:
    if not state.marks.has_shape(given):
        return None
    if options == ["-w"] and "${card}" not in state.marks.word(given).text:
        return f"{len(bare(given).split())}\n"
    return str(given.count("\n")) + "\n" if options == ["-l"] else None


def _head(state: State, options: list[str], given: str) -> str | None:
    count = re.fullmatch("-n?([0-9]{1,6})", "".join(options))
    text = "".join(given.splitlines(keepends=True)[: int(count[1])]) if count else None
    return text if text is not None and state.marks.has_shape(text) else None


_PRINTERS: dict[str, Callable[[State, list[Word]], str | None]] = {
    "echo": _echo,
    "seq": _seq,
    "hostname": _hostname,
    "scontrol": _scontrol,
    "nvidia-smi": _nvidia_smi,
    "which": _which,
    "dirname": _dirname,
    "pwd": lambda state, words: state.value("PWD") + "\n",
}
_FILTERS: dict[str, Callable[[State, list[str], str], str | None]] = {"wc": _wc, "head": _head}


def written_by(redirections: tuple[Redirection, ...]) -> list[Word]:
    targets = [found.target for found in redirections if found.operator in (">", ">>", ">|", "&>", "&>>")]
    return [target for target in targets if not target.text.startswith("/dev/")]


def made_by(marks: Marks, words: list[Word]) -> list[Word]:
    name = words[0].name
    operands = [word for word in words[1:] if not word.text.startswith("-")]
    verb = operands[0].text if operands else ""
    if name in _EVERY_OPERAND:
        return operands
    if name in _LAST_OPERAND:
        return operands[-1:]
    if name == "git" and verb == "clone":
        return [marks.word(operands[-1].marked.rpartition("/")[2].removesuffix(".git")), operands[-1]]
    if name in ("apptainer", "singularity") and verb in ("build", "pull"):
        return operands[1:2]
    if verb in ("venv", "virtualenv"):
        return operands[1:] or [marks.word(".venv")]
    return [value for option, value in pairwise(words) if option.text in _OUTPUT_OPTIONS]
