"""The files and folders that a command makes, as far as its words show."""

from itertools import pairwise

from gputui.lint.shell.marks import Marks
from gputui.lint.shell.model import Redirection, Word

_EVERY_OPERAND = ("mkdir", "touch", "tee", "mkfifo", "virtualenv")
_LAST_OPERAND = ("cp", "mv", "ln", "rsync", "scp", "install")
_OUTPUT_OPTIONS = ("-o", "-O", "--output", "--out", "--output-dir", "--output_dir", "--prefix")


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
