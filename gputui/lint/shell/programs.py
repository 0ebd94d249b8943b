"""What common programs print, and which files they make, as far as their words show."""

import posixpath
import re
from collections.abc import Callable
from itertools import pairwise

from gputui.lint.shell.commands import Redirection, Word
from gputui.lint.shell.expansion import calculate, integer
from gputui.lint.shell.quoting import unescaped
from gputui.lint.shell.state import MOST_WORDS, TOO_MUCH, Marks, State, bare, known, sources_in

_WHOLE_SUM = re.compile(r"(?:[-+*/%() ]|(?<![0-9])(?:0|[1-9][0-9]{0,5})(?![0-9]))+")
_NODE_LISTS = ("SLURM_JOB_NODELIST", "SLURM_NODELIST")
_TORCH_COUNT = re.compile(r"import torch\s*;\s*print\(torch\.cuda\.device_count\(\)\)")
_EVERY_OPERAND = ("mkdir", "touch", "tee", "mkfifo", "virtualenv")
_LAST_OPERAND = ("cp", "mv", "ln", "rsync", "scp", "install")
_OUTPUT_OPTIONS = ("-o", "-O", "--output", "--out", "--output-dir", "--output_dir", "--prefix")


def printed(state: State, words: list[Word], given: str | None) -> str | None:
    """Marked text. `given` is what the program reads."""
    name, arguments = words[0].name, words[1:]
    if name in _PRINTERS:
        return _PRINTERS[name](state, arguments)
    texts = [word.text for word in arguments if word.value is not None]
    if name not in _FILTERS or given is None or len(texts) < len(arguments):
        return None
    return _FILTERS[name](state, texts, given)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _marked(word: Word) -> str:
    is_product = re.fullmatch(r"[0-9]+(?:[-+*/][0-9]+)+", word.text)  # for bc; no file has such a name
    return TOO_MUCH if word.globs and not is_product else word.marked


def _echo(state: State, words: list[Word]) -> str | None:
    flags = ""
    if words and re.fullmatch("-[neE]+", words[0].text):
        flags, words = words[0].text, words[1:]
    text = " ".join(map(_marked, words)) + ("" if "n" in flags else "\n")
    return unescaped(text) if "e" in flags else text


def _printf(state: State, words: list[Word]) -> str | None:
    layout = unescaped(words[0].text) if words and words[0].value and words[0].text[0] != "-" else None
    if layout is None or any(word.splits for word in words) or len(layout) * len(words) > 100_000:
        return None
    pieces, ahead, text = re.split(r"(%s|%(?:0?[1-9])?d)", layout), words[:0:-1], ""
    if "%" in "".join(pieces[::2]):
        return None
    while True:
        for at, piece in enumerate(pieces):
            value = _marked(ahead.pop()) if at % 2 and ahead else ""
            if at % 2 == 0 or piece == "%s":
                text += value if at % 2 else piece
            elif (number := integer(value)) is not None:
                text += piece % number + sources_in(value)
            else:
                return None
        if not ahead or len(pieces) == 1:
            return text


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


def _expr(state: State, words: list[Word]) -> str | None:
    alternates = all((word.text in "+-*/%") == bool(at % 2) for at, word in enumerate(words))
    return _bc(state, [], " ".join(map(_marked, words))) if alternates else None


def _bc(state: State, options: list[str], given: str) -> str | None:
    code = (known(given) or "").strip()
    if options or not _WHOLE_SUM.fullmatch(code) or re.search(r"\*\*|\+\+|--", code) or code.count("*") > 2:
        return None
    return calculate(state, given) + "\n"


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


def _python(state: State, words: list[Word]) -> str | None:
    devices = state.get("CUDA_VISIBLE_DEVICES")
    untouched = not state.gpus_differ and not (devices and devices.line)
    if len(words) == 2 and _TORCH_COUNT.fullmatch(words[1].text) and untouched and state.job.gpus_on_node:
        return f"{state.job.gpus_on_node}\n"
    return None


def _which(state: State, words: list[Word]) -> str | None:
    if len(words) != 1 or not words[0].value:
        return None
    return f"{state.marks.unknown('symbol', '${bin}')}/{words[0].name}\n"


def _path_part(part: Callable[[str], str]) -> Callable[[State, list[Word]], str | None]:
    def run(state: State, words: list[Word]) -> str | None:
        words = [word for word in words if word.text != "--"]
        path = (words[0].value or "").rstrip("/") if len(words) == 1 else ""
        return f"{part(path) or '.'}{sources_in(words[0].marked)}\n" if path else None

    return run


def _real_path(state: State, words: list[Word]) -> str | None:
    """An absolute path, as if no link were in it."""
    paths = [word for word in words if not word.text.startswith("-")]
    return f"{paths[0].marked}\n" if len(paths) == 1 and (paths[0].value or "").startswith("/") else None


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


def _tail(state: State, options: list[str], given: str) -> str | None:
    count = re.fullmatch(r"-n?(\+?)([1-9][0-9]{0,5})", "".join(options))
    if not count or not state.marks.has_shape(given):
        return None
    return "".join(given.splitlines(keepends=True)[int(count[2]) - 1 if count[1] else -int(count[2]) :])


def _sed(state: State, options: list[str], given: str) -> str | None:
    return _head(state, ["-1"], given) if options in (["-n", "1p"], ["1q"]) else None


def _tr(state: State, options: list[str], given: str) -> str | None:
    sets = [unescaped(option) or "" for option in options]
    if len(sets) != 2 or len(sets[1]) != 1:
        return None
    old, new = (sets[1], "") if sets[0] == "-d" else sets
    # A symbol holds no line's end, but may hold any other character.
    return given.replace(old, new) if len(old) == 1 and (known(given) is not None or old == "\n") else None


def _field(given: str, separator: str | None, field: str) -> str | None:
    text = known(given)
    if text is None or text.count("\n") != 1:
        return None
    fields = text[:-1].split(separator) if text != "\n" else []
    return (str(len(fields)) if field == "NF" else "".join(fields[int(field) - 1 : int(field)])) + "\n"


def _awk(state: State, options: list[str], given: str) -> str | None:
    found = re.fullmatch(r"(?:-F ?([,:;_-]) )?\{ ?print (?:(NF)|\$([1-9])) ?\}", " ".join(options))
    if found and not found[1] and found[3] == "1" and bare(given) == f"{state.host(0)}\n":
        return given
    return _field(given, found[1], found[2] or found[3]) if found else None


def _cut(state: State, options: list[str], given: str) -> str | None:
    found = re.fullmatch(r"-d(.)-f([1-9])", "".join(options))
    if found and found.groups() == (",", "1") and state.marks.word(given).text[1:-1] in _NODE_LISTS:
        return given  # amp[01-02] has no comma
    return _field(given, found[1], found[2] if found[1] in given else "1") if found else None


def _grep(state: State, options: list[str], given: str) -> str | None:
    """Only to count the lines of `nvidia-smi -L`."""
    lines = given.splitlines()
    if not lines or not all(line.startswith("GPU ") for line in lines) or options[-1:] not in (["GPU"], ["^GPU"]):
        return None
    return {(): given, ("-c",): f"{len(lines)}\n"}.get(tuple(options[:-1]))


_PRINTERS: dict[str, Callable[[State, list[Word]], str | None]] = {
    "echo": _echo,
    "printf": _printf,
    "seq": _seq,
    "expr": _expr,
    "hostname": _hostname,
    "scontrol": _scontrol,
    "nvidia-smi": _nvidia_smi,
    "python": _python,
    "python3": _python,
    "which": _which,
    "dirname": _path_part(posixpath.dirname),
    "basename": _path_part(posixpath.basename),
    "realpath": _real_path,
    "readlink": lambda state, words: _real_path(state, words) if words[1:] else None,
    "pwd": lambda state, words: state.value("PWD") + "\n",
}
_FILTERS: dict[str, Callable[[State, list[str], str], str | None]] = {
    "cat": lambda state, options, given: None if options else given,
    "tee": lambda state, options, given: given,
    "bc": _bc,
    "wc": _wc,
    "head": _head,
    "tail": _tail,
    "sed": _sed,
    "tr": _tr,
    "awk": _awk,
    "cut": _cut,
    "grep": _grep,
}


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
