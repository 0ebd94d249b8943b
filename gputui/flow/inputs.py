"""Reads the words on gputui's command line as requests: scripts, pasted lines, or Slurm's options."""

import os
import shlex
from collections.abc import Callable
from itertools import dropwhile, takewhile
from typing import NamedTuple

from gputui.flow.load import ClusterReading
from gputui.host import files
from gputui.host.login_node import LoginNode
from gputui.host.site_file import load_site
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.request import Tool
from gputui.slurm.queries import user_name
from gputui.syntax import script as scripts
from gputui.syntax.arguments import as_words, read_arguments
from gputui.syntax.options import Dialect
from gputui.syntax.source import TOOLS, CommandLine, RequestSource, is_pasted, read_line, read_source

_SHELLS = ("bash", "sh", "zsh", "source", ".")
_MAY_TAKE_A_VALUE = (Code.UNCHECKED_OPTION, Code.AMBIGUOUS_OPTION, Code.SINGLE_DASH)


class Input(NamedTuple):
    """A line for one of Slurm's commands, with the script that it names."""

    name: str
    line: CommandLine
    data: bytes | None = None  # of the script

    def read(self, dialect: Dialect, environment: bool = True) -> RequestSource:
        script = None if self.data is None else scripts.read_script(self.data, self.name, dialect)
        return read_source(self.name, self.line, script, os.environ if environment else {}, dialect)

    def read_for(self, reading: ClusterReading | None, environment: bool = True) -> RequestSource:
        """Reads it as that cluster does. sbatch is asked for the site's own options only if an unknown one turns up."""
        source = self.read(Dialect(reading.cluster.config.version if reading else None), environment)
        if reading and any(finding.code == Code.UNCHECKED_OPTION for finding in source.findings):
            return self.read(reading.dialect, environment)
        return source


def login_node_for(reading: ClusterReading | None) -> LoginNode:
    """This machine as it is now. `reading` is None where it has no Slurm."""

    def read_script(name: str, data: bytes | None) -> RequestSource:
        return Input(name, CommandLine("sbatch", []), data).read_for(reading)

    if reading is None:
        return LoginNode(user_name(), load_site()[0], (), read_script, is_live=True, is_in_cluster=False)
    cluster, is_live = reading.cluster, reading.origin.is_live
    user = cluster.user.name if cluster.user else user_name()
    return LoginNode(user, cluster.site, reading.site_problems, read_script, is_live=is_live, is_in_cluster=is_live)


def script_input(path: str, line: CommandLine) -> Input:
    """The input for a script. Standard input, `-`, may also hold a pasted line."""
    data = files.read_bytes(path, scripts.LARGEST, "a batch script")
    text = data[:4096].decode(errors="replace").strip()
    if path == "-" and not text.lstrip("\ufeff").startswith("#") and "#SBATCH" not in text and is_pasted(text):
        return line_input(read_line(text), "-")
    return Input(path, line, data)


def line_input(line: CommandLine, name: str = "command line") -> Input:
    """The input for a line. An sbatch line brings the script that it names, where that is at hand."""
    rest = read_arguments(as_words(line.words), line.tool, Dialect()).rest
    if line.tool == "sbatch" and rest and os.path.isfile(rest[0].text):
        return script_input(rest[0].text, line)
    return Input(name, line)


def inputs_of(words: list[str]) -> list[tuple[str, Callable[[], Input]]]:
    """The inputs that the words name, each with a function that opens it, so that a bad one costs only itself."""
    if words and words[0] in TOOLS and not os.path.isfile(words[0]):
        return [("command line", lambda: line_input(CommandLine(words[0], words[1:])))]
    if run_here := _run_without_sbatch(words):
        return [("command line", lambda: line_input(run_here))]
    pasted = [word for word in words if is_pasted(word) and not os.path.exists(word)]
    if words and words[0] in pasted and not (len(words) > 1 and words[0].startswith("-")):
        options, rest = list[str](), words
    else:
        options, rest = _split_options(words)
    if not rest:
        if not options:
            raise InputError("name a script, give Slurm's options, or paste a line in quotes")
        return [("command line", lambda: Input("command line", CommandLine(_tool_of(options), options)))]

    def opener(word: str) -> Callable[[], Input]:
        if word in pasted:
            return lambda: line_input(read_line(word), word)
        return lambda: script_input(word, CommandLine("sbatch", [*options, word]))

    return [(word, opener(word)) for word in rest]


def _run_without_sbatch(words: list[str]) -> CommandLine | None:
    """The sbatch line that was meant by `bash job.sh`, with a finding that says so."""
    typed = words[0].removeprefix("$ ").split() if len(words) == 1 else words
    typed = list(
        takewhile(lambda word: not word.startswith(("&", ">", "|")), dropwhile(("nohup", "time").__contains__, typed))
    )
    if len(typed) < 2 or os.path.isfile(words[0]) or os.path.basename(typed[0]) not in _SHELLS:
        return None
    script = [word.strip("'\"") for word in dropwhile(lambda word: word.startswith("-"), typed[1:])]
    message = (
        f"with {typed[0]} the script runs here, on the login node, and its #SBATCH lines are only comments. "
        f"Submit it: sbatch {shlex.quote(script[0] if script else 'SCRIPT')}"
    )
    return CommandLine("sbatch", script, findings=(Finding(Code.NOT_SUBMITTED, message),))


def _split_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits the options from what follows. After what may be a plugin's, a word that names no file is its value."""
    _, rest, mistakes = read_arguments(as_words(words), "sbatch", Dialect())
    at = len(words) - len(rest)
    unclear = {mistake.word.text for mistake in mistakes if mistake.finding.code in _MAY_TAKE_A_VALUE}
    if rest and words[at - 1] in unclear and "=" not in words[at - 1] and not os.path.exists(words[at]):
        return _split_options([*words[: at - 1], f"{words[at - 1]}={words[at]}", *words[at + 1 :]])
    return words[:at], words[at:]


def _tool_of(options: list[str]) -> Tool:
    """The first of Slurm's commands that takes all these options."""
    for tool in ("sbatch", "salloc", "srun"):
        mistakes = read_arguments(as_words(options), tool, Dialect()).mistakes
        if not any(mistake.finding.code == Code.UNKNOWN_OPTION for mistake in mistakes):
            return tool
    return "sbatch"
