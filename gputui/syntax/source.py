"""A request as the user wrote it: a script, a pasted line or options, together with the environment."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Message, Said
from gputui.model.request import Request, Tool
from gputui.syntax.arguments import Setting, as_words, read_arguments, spell
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS, Dialect, inherited_options
from gputui.syntax.script import Script
from gputui.syntax.typography import straighten
from gputui.syntax.values import value_fault

TOOLS: tuple[Tool, ...] = ("salloc", "sbatch", "srun")
_COMMAND = re.compile(
    r"(?:^|[\s$%>#`])(?P<variables>(?:[A-Z_]+=\S* +)*)(?:/[\w./-]+/)?(?P<tool>salloc|sbatch|srun)(?!\S)"
)
_PUNCTUATION = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*'|\\.)|(?P<end>\s#|\s\d?[<>]|\s&&|\s[&|]+(?!\S)|;|\n)""")
_MAY_HOLD_VARIABLES = ("job-name", "output", "error", "wrap", "export")


class Source(NamedTuple):
    name: str
    request: Request
    settings: tuple[Setting, ...] = ()  # the weakest first
    findings: tuple[Finding, ...] = ()
    undecided: Message | None = None  # why no verdict can be given
    script: Script | None = None
    step_of: str = ""  # the id of the job in which this srun starts a step
    commands: str = ""  # what sbatch will run, where the request does not hold that itself

    def line_of(self, *options: str) -> int | None:
        """Of the first of these that the script sets."""
        lines = {setting.name: setting.line for setting in self.settings}
        return next((lines[name] for name in options if name in lines), None)


class Line(NamedTuple):
    tool: Tool
    words: list[str]
    variables: dict[str, str] = {}  # noqa: RUF012 (never changed)
    findings: tuple[Finding, ...] = ()


def is_pasted(text: str) -> bool:
    return bool(
        re.search(r"\s", text.strip()) and (_COMMAND.search(text) or re.search(r"\A\s*(-|#SBATCH)|[\r\n]#SBATCH", text))
    )


def read_line(text: str) -> Line:
    """A command as copied from a terminal or a web page, with its prompt and its continuations."""
    text = re.sub(r"\\[ \t]*(\r\n?|\n)(> )?", " ", text.strip().strip("`"))
    found = _COMMAND.search(text.replace("\xa0", " "))
    if found and not text.startswith("-"):
        rest, tool = text[found.end() :], found["tool"]
        variables = dict(pair.split("=", 1) for pair in found["variables"].split())
    else:
        rest = " ".join(re.sub(r"^#SBATCH|\s#.*", "", line) for line in text.splitlines())
        tool, variables = "sbatch", {}
    rest, character = straighten(re.sub(r"\s\\\s+(?=-)", " ", rest))  # as well where the line breaks got lost
    end = next((piece.start() for piece in _PUNCTUATION.finditer(rest) if piece["end"]), len(rest))
    try:
        words = shlex.split(rest[:end])
    except ValueError as error:
        raise InputError(f"cannot read the line: {str(error).lower()}") from None
    fact = Said("typography-in-command", tool=tool, character=character)
    findings = (Finding(Code.TYPOGRAPHIC_CHARACTER, fact, refused=True),) if character else ()
    return Line(tool, words, variables, findings)  # type: ignore[arg-type]


def combine(name: str, line: Line, script: Script | None, environment: Mapping[str, str], dialect: Dialect) -> Source:
    """The command line beats the environment, which beats the script."""
    typed, rest, mistakes = read_arguments(as_words(line.words), line.tool, dialect)
    findings = [*line.findings, *(script.findings if script else ()), *(mistake.finding for mistake in mistakes)]
    in_script, release = script.settings if script else [], dialect.release
    directives, typed_names = {setting.name: setting for setting in in_script}, {setting.name for setting in typed}
    inherited = []
    environment = {**environment, **line.variables}
    for option, (variable, value) in inherited_options(line.tool, environment, release).items():
        if _rivals_that_win(option, release) & (typed_names | directives.keys()):
            continue
        inherited.append(Setting(option, value, ()))
        beaten = directives.get(option)
        if beaten and beaten.value != value and option not in typed_names:
            spelling = spell(option, beaten.value)
            fact = Said("variable-beats-script", variable=variable, value=environment[variable], beaten=spelling)
            findings.append(Finding(Code.OVERRIDDEN_OPTION, fact, beaten.line, (option,)))

    settings = (*in_script, *inherited, *typed)
    options: dict[str, str] = {}
    for option, value, _ in settings:
        earlier = options.get(option)
        # It is refused before the later one is read.
        if earlier is not None and (fault := value_fault(option, earlier, release, line.tool)):
            at = next(setting.line for setting in settings if (setting.name, setting.value) == (option, earlier))
            findings.append(Finding(Code.INVALID_VALUE, fault, at, refused=True))
        adds_up = option == "mail-type" and earlier and not value_fault(option, value)
        options[option] = f"{earlier},{value}" if adds_up else value

    step_of = (options.get("jobid") or environment.get("SLURM_JOB_ID", "")) if line.tool == "srun" else ""
    names_nodes = step_of or "nodelist" in options or "nodefile" in options or "SLURM_HOSTFILE" in environment
    if re.match("(?i)arbitrary|hostfile", options.get("distribution", "")) and not names_nodes:
        fact = Said("arbitrary-needs-nodes")
        findings.append(Finding(Code.CONFLICTING_OPTIONS, fact, options=("distribution",), refused=True))

    program = tuple(word.text for word in rest)
    expanded = [setting.name for setting in typed if "$" in setting.value and setting.name not in _MAY_HOLD_VARIABLES]
    undecided = None
    if (script and script.heterogeneous) or program[:1] == (":",):
        undecided = Said("undecided-heterogeneous")
        findings.append(Finding(Code.HETEROGENEOUS_JOB, undecided))
    elif expanded:
        undecided = Said("undecided-shell-variable", option=expanded[0])
    elif any(finding.code == Code.UNCHECKED_OPTION for finding in findings):
        undecided = Said("undecided-plugin-option")
    elif re.search(",|^all$", options.get("clusters", "")):
        undecided = Said("undecided-several-clusters")
    return Source(name, Request(options, program, line.tool), settings, tuple(findings), undecided, script, step_of)


def _rivals_that_win(option: str, release: releases.Release | None) -> set[str]:
    """The options that, where the user sets one, make Slurm ignore this one in the environment."""
    if option in CPU_OPTIONS and release and release in releases.INHERITED_CPUS_OPTION_CLASHES:
        return set()
    return next((set(group) - {option} for group in (MEMORY_OPTIONS, CPU_OPTIONS) if option in group), set())
