"""A request as the user wrote it: a script, a pasted line or options, together with the environment."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.request import Request, Tool
from gputui.syntax.arguments import OptionSetting, as_words, read_arguments, spell
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS, Dialect, inherited_options
from gputui.syntax.script import Script
from gputui.syntax.text import character_name, straighten
from gputui.syntax.values import value_fault

TOOLS: tuple[Tool, ...] = ("salloc", "sbatch", "srun")
_COMMAND = r"(?:^|[\s$%>#`])(?P<variables>(?:[A-Z_]+=\S* +)*)(?:/[\w./-]+/)?(?P<tool>salloc|sbatch|srun)(?!\S)"
_PUNCTUATION = r"""("(?:\\.|[^"\\])*"|'[^']*'|\\.)|(?P<end>\s#|\s\d?[<>]|\s&&|\s[&|]+(?!\S)|;|\n)"""
_MAY_HOLD_VARIABLES = ("job-name", "output", "error", "wrap", "export")


class RequestSource(NamedTuple):
    """A request, with where each option was set and what is wrong with how it was written."""

    name: str
    request: Request
    settings: tuple[OptionSetting, ...] = ()  # the weakest first
    findings: tuple[Finding, ...] = ()
    undecided: str | None = None  # why no verdict can be given
    script: Script | None = None
    step_of: str = ""  # the id of the job in which this srun starts a step
    commands: str = ""  # what sbatch will run, where the request does not hold that itself

    def line_of(self, *options: str) -> int | None:
        """The script's line for the first of these options that is set."""
        lines = {setting.name: setting.line for setting in self.settings}
        return next((lines[name] for name in options if name in lines), None)


class CommandLine(NamedTuple):
    """A call of salloc, sbatch or srun, with the variables that are set in front of it."""

    tool: Tool
    words: list[str]
    variables: dict[str, str] = {}  # noqa: RUF012 (never changed)
    findings: tuple[Finding, ...] = ()


def is_pasted(text: str) -> bool:
    """Whether this text is a whole command or some directives, and not a file's name."""
    return bool(
        re.search(r"\s", text.strip())
        and (re.search(_COMMAND, text) or re.search(r"\A\s*(-|#SBATCH)|[\r\n]#SBATCH", text))
    )


def read_line(text: str) -> CommandLine:
    """Reads a command as copied from a terminal or a web page, with its prompt and its continuations."""
    text = re.sub(r"\\[ \t]*(\r\n?|\n)(> )?", " ", text.strip().strip("`"))
    found = re.search(_COMMAND, text.replace("\xa0", " "))
    if found and not text.startswith("-"):
        rest, tool = text[found.end() :], next(tool for tool in TOOLS if tool == found["tool"])
        variables = dict(pair.split("=", 1) for pair in found["variables"].split())
    else:
        rest = " ".join(re.sub(r"^#SBATCH|\s#.*", "", line) for line in text.splitlines())
        tool, variables = "sbatch", {}
    rest, character = straighten(re.sub(r"\s\\\s+(?=-)", " ", rest))  # as well where the line breaks got lost
    end = next((piece.start() for piece in re.finditer(_PUNCTUATION, rest) if piece["end"]), len(rest))
    try:
        words = shlex.split(rest[:end])
    except ValueError as error:
        raise InputError(f"cannot read the line: {str(error).lower()}") from None
    if not character:
        return CommandLine(tool, words, variables)
    message = f"{tool} refuses the typographic character {character_name(character)}; retype it"
    return CommandLine(tool, words, variables, (Finding(Code.TYPOGRAPHIC_CHARACTER, message, refused=True),))


def read_source(
    name: str, line: CommandLine, script: Script | None, environment: Mapping[str, str], dialect: Dialect
) -> RequestSource:
    """Joins all that sets options into one request: the command line beats the environment, which beats the script."""
    typed, rest, mistakes = read_arguments(as_words(line.words), line.tool, dialect)
    in_script, environment = script.settings if script else [], {**environment, **line.variables}
    inherited, of_variables = _inherited(line.tool, environment, in_script, typed, dialect.release)
    settings = (*in_script, *inherited, *typed)
    options, of_overridden = _winning_options(settings, line.tool, dialect.release)
    request = Request(options, tuple(word.text for word in rest), line.tool)
    step_of = (options.get("jobid") or environment.get("SLURM_JOB_ID", "")) if line.tool == "srun" else ""

    findings = [*line.findings, *(script.findings if script else ()), *(mistake.finding for mistake in mistakes)]
    findings += [*of_variables, *of_overridden]
    if not step_of:
        findings += _arbitrary_without_nodes(request, environment)
    undecided: str | None
    if (script and script.heterogeneous) or request.program[:1] == (":",):
        undecided = "it is a heterogeneous job, whose components gputui does not judge"
        findings.append(Finding(Code.HETEROGENEOUS_JOB, undecided))
    else:
        undecided = _why_undecided(request, typed, findings)
    return RequestSource(name, request, settings, tuple(findings), undecided, script, step_of)


def _inherited(
    tool: Tool,
    environment: Mapping[str, str],
    in_script: Sequence[OptionSetting],
    typed: Sequence[OptionSetting],
    release: releases.Release | None,
) -> tuple[list[OptionSetting], list[Finding]]:
    """The options that the environment sets, and a finding for each directive that one of them beats."""
    directives, typed_names = {setting.name: setting for setting in in_script}, {setting.name for setting in typed}
    settings, findings = [], []
    for option, (variable, value) in inherited_options(tool, environment, release).items():
        if _rivals_that_win(option, release) & (typed_names | directives.keys()):
            continue
        settings.append(OptionSetting(option, value, ()))
        beaten = directives.get(option)
        if beaten and beaten.value != value and option not in typed_names:
            spelling = spell(option, beaten.value)
            message = f"{variable}={environment[variable]} in your environment beats {spelling}; unset it"
            findings.append(Finding(Code.OVERRIDDEN_OPTION, message, beaten.line, (option,)))
    return settings, findings


def _rivals_that_win(option: str, release: releases.Release | None) -> set[str]:
    """The options that, where the user sets one, make Slurm ignore this one in the environment."""
    if option in CPU_OPTIONS and release and release in releases.INHERITED_CPUS_OPTION_CLASHES:
        return set()
    return next((set(group) - {option} for group in (MEMORY_OPTIONS, CPU_OPTIONS) if option in group), set())


def _winning_options(
    settings: Sequence[OptionSetting], tool: Tool, release: releases.Release | None
) -> tuple[dict[str, str], list[Finding]]:
    """The last value of each option, and a finding for each earlier one that Slurm refuses before it reads on."""
    options: dict[str, str] = {}
    findings = []
    for option, value, _ in settings:
        earlier = options.get(option)
        if earlier is not None and (fault := value_fault(option, earlier, release, tool)):
            at = next(setting.line for setting in settings if (setting.name, setting.value) == (option, earlier))
            findings.append(Finding(Code.INVALID_VALUE, fault, at, refused=True))
        adds_up = option == "mail-type" and earlier and not value_fault(option, value)
        options[option] = f"{earlier},{value}" if adds_up else value
    return options, findings


def _arbitrary_without_nodes(request: Request, environment: Mapping[str, str]) -> Iterator[Finding]:
    names_nodes = request.first_of("nodelist", "nodefile") or "SLURM_HOSTFILE" in environment
    if re.match("(?i)arbitrary|hostfile", request.get("distribution") or "") and not names_nodes:
        message = "--distribution=arbitrary needs --nodelist, --nodefile or SLURM_HOSTFILE"
        yield Finding(Code.CONFLICTING_OPTIONS, message, options=("distribution",), refused=True)


def _why_undecided(request: Request, typed: Sequence[OptionSetting], findings: Sequence[Finding]) -> str | None:
    """Says why no verdict can be given on a job of one component, if none can."""
    for setting in typed:
        if "$" in setting.value and setting.name not in _MAY_HOLD_VARIABLES:
            return f"--{setting.name} depends on a shell variable"
    if any(finding.code == Code.UNCHECKED_OPTION for finding in findings):
        return "it has an option that may be a plugin's, and there is no sbatch to ask"
    if re.search(",|^all$", request.get("clusters") or ""):
        return "it may run on any of several clusters, and a verdict holds for one"
    return None
