"""Options and directives that do not do what they seem to."""

import os
import re
from collections.abc import Callable, Iterator

from gputui.lint.ignored import unread_lines
from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.syntax.arguments import Setting
from gputui.syntax.gres import names_gpus
from gputui.syntax.options import MEMORY_OPTIONS
from gputui.syntax.quantities import slurm_time
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import Script, respelt
from gputui.syntax.source import Source

_EXPANSION = re.compile(r"(?<!\\)(\$[A-Za-z_{(]|\$[0-9](?![0-9.])|`)|[= ]~(?=/)")
_DIRECTIVE = re.compile(r"#!|\W*S\W?B\W?A\W?T\W?C\W?H")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LOG_PATTERNS = {
    "USER": "%u",
    "SLURM_JOB_ID": "%j",
    "SLURM_JOBID": "%j",
    "SLURM_JOB_NAME": "%x",
    "SLURM_ARRAY_JOB_ID": "%A",
    "SLURM_ARRAY_TASK_ID": "%a",
}
# Below these, a bare number was more likely meant as gigabytes.
_FEWEST_PLAUSIBLE_MIB = {"mem": 1000, "mem-per-gpu": 500, "mem-per-cpu": 100}
_LABELS = ("job-name", "comment", "output", "error")  # with any value the job runs alike
_SILENCE = re.compile(r"#\s*gputui:?\s*(?:disable|ignore)[= ]\s*([\w, -]+)")


def ignored_directives(script: Script) -> Iterator[Finding]:
    """Those that sbatch ignores, and those that gputui does."""
    yield from unread_lines(script)
    if all(setting.name != "ignore-pbs" for setting in script.settings):
        for number, line in enumerate(script.lines[: script.first_command], 1):
            if line.startswith(("#PBS ", "#BSUB ")):
                yield Finding(Code.FOREIGN_DIRECTIVE, Said("foreign-directive"), number)


def variables(script: Script) -> Iterator[Finding]:
    for setting in script.settings:
        first, last = setting.words[0], setting.words[-1]
        if first.line is None or setting.name == "wrap":
            continue
        if found := _EXPANSION.search(script.lines[first.line - 1][first.start : last.end]):
            name, value = setting.name, setting.value
            plain = _with_log_patterns(setting)
            repair = respelt(script.lines, setting._replace(value=plain)) if plain else ()
            is_tilde, harmless = found[0].endswith("~"), name in ("job-name", "comment", "mail-user")
            harmless |= name in ("output", "error") and not re.search("[$`~].*/", value)  # only its name is odd
            fact = Said("not-expanded", option=name, value=value, is_tilde=is_tilde, plain=plain)
            yield Finding(Code.VARIABLE_IN_DIRECTIVE, fact, first.line, (name,), repair, downgrade_to_warning=harmless)


def _with_log_patterns(setting: Setting) -> str | None:
    """A log's path with Slurm's patterns for its variables, as %j for $SLURM_JOB_ID. None if one has no pattern."""
    plain = re.sub(r"\$\{?(\w+)\}?", lambda variable: _LOG_PATTERNS.get(variable[1], variable[0]), setting.value)
    return plain if setting.name in ("output", "error") and not re.search("[$`~]", plain) else None


def with_log_patterns(script: Script) -> dict[str, str]:
    """The --output and --error that hold variables, rewritten with Slurm's patterns."""
    at_fault = {(finding.line, *finding.options) for finding in variables(script)}
    settings = (setting for setting in script.settings if (setting.line, setting.name) in at_fault)
    paths = {setting.name: _with_log_patterns(setting) for setting in settings}
    return {name: path for name, path in paths.items() if path}


def repeats(settings: list[Setting]) -> Iterator[Finding]:
    seen: dict[str, Setting] = {}
    for setting in settings:
        earlier = seen.get(setting.name)
        if earlier and earlier.value != setting.value and setting.name not in ("mail-type", "gres-flags"):
            fact = Said(
                "replaces-earlier", option=setting.name, value=setting.value, earlier=earlier.value, line=earlier.line
            )
            is_harmless = setting.name in _LABELS or _only_adds_a_type(earlier.value, setting.value)
            yield Finding(Code.REPEATED_OPTION, fact, setting.line, (setting.name,), downgrade_to_advice=is_harmless)
        if len(setting.words) > 1 and setting.words[-1].line != setting.line:
            fact = Said("swallows-directive", option=setting.name, value=setting.value)
            yield Finding(Code.OVERRIDDEN_OPTION, fact, setting.line, (setting.name,))
        seen[setting.name] = setting


def _only_adds_a_type(earlier: str, later: str) -> bool:
    """As from gpu:1 to gpu:a100:1."""
    fields = later.split(":")
    return len(fields) > 1 and [*fields[:-2], fields[-1]] == earlier.split(":")


def surprises(request: Request) -> Iterator[Finding]:
    if "priority" in request:
        fact = Said("priority-ignored")
        yield Finding(Code.PRIORITY_IGNORED, fact, options=("priority",))
    for name in MEMORY_OPTIONS:
        value = request.get(name) or ""
        if value.isdecimal() and 0 < int(value) < _FEWEST_PLAUSIBLE_MIB[name]:
            fact = Said("memory-without-unit", option=name, value=value)
            yield Finding(Code.MEMORY_WITHOUT_UNIT, fact, options=(name,))
    gres, gpus = request.get("gres") or "", request.get("gpus-per-node")
    if gpus is not None and names_gpus(gres) and gres.removeprefix("gpu:") != gpus:
        yield Finding(Code.OVERRIDDEN_OPTION, Said("gres-wins", gres=gres, gpus=gpus), options=("gpus-per-node",))
    nodes, tasks = request.get("nodes") or "", request.get("ntasks") or ""
    if nodes.isdecimal() and tasks.isdecimal() and 0 < int(tasks) < int(nodes):
        fact = Said("tasks-cannot-fill-nodes", tasks=tasks, nodes=nodes)
        yield Finding(Code.OVERRIDDEN_OPTION, fact, options=("ntasks", "nodes"))
    per_node = request.get("ntasks-per-node") or ""
    if tasks.isdecimal() and per_node.isdecimal() and 0 < int(tasks) < int(per_node):
        fact = Said("tasks-win", tasks=tasks, per_node=per_node)
        yield Finding(Code.OVERRIDDEN_OPTION, fact, options=("ntasks", "ntasks-per-node"))
    time = request.get("time") or ""
    if re.fullmatch("[0-9]{1,2}:[0-9]{2}", time) and (minutes := slurm_time(time)) < 5:
        yield Finding(Code.TIME_IN_MINUTES, Said("time-in-minutes", value=time, minutes=minutes), options=("time",))
    for name in ("output", "error"):
        path = request.get(name)
        if _has_several_tasks(request) and path and path != "/dev/null" and not re.search(r"%\d*[ajJ]", path):
            fact = Said("shared-array-log", path=path)
            yield Finding(Code.SHARED_ARRAY_LOG, fact, options=(name,))


def _has_several_tasks(request: Request) -> bool:
    return "array" in request and parse_resources(request, None).array.tasks > 1


def control_characters(script: Script) -> Iterator[Finding]:
    for number, line in enumerate(script.lines[: script.first_command - 1], 1):
        if not line.isprintable() and _DIRECTIVE.match(line) and (found := _CONTROL.search(line.partition(" #")[0])):
            yield Finding(Code.CONTROL_CHARACTER, Said("control-character", character=found[0]), number)


def log_folders(request: Request, user: str) -> dict[str, str]:
    """By option. One that depends on the job's id or node keeps its % pattern."""
    folders = {}
    for name in ("output", "error"):
        known = {"%u": user, "%x": request.get("job-name") or "%x", "%%": "%"}
        folder = re.sub("%[ux%]", lambda found: known[found[0]], os.path.dirname(request.get(name) or ""))  # noqa: B023
        if folder and not re.search("[$`~]", folder):
            folders[name] = os.path.join(request.get("chdir") or "", folder)
    return folders


def missing_log_folders(
    request: Request, user: str, release: Release | None, exists: Callable[[str], bool]
) -> Iterator[Finding]:
    if release and release in releases.LOG_FOLDER_IS_MADE:
        return
    for folder, name in {folder: name for name, folder in reversed(log_folders(request, user).items())}.items():
        # Away from the cluster, its absolute paths tell us nothing.
        if not exists(folder) and "%x" not in folder and (release or not os.path.isabs(folder)):
            fact = Said("missing-log-folder", folder=folder, is_certain=bool(release))
            yield Finding(Code.MISSING_LOG_FOLDER, fact, options=(name,), downgrade_to_advice=not release)


def unsilenced(source: Source, findings: list[Finding]) -> list[Finding]:
    """`# gputui: disable=CODE` holds for its line or, on a line of its own, for the file."""
    silenced = set()
    for number, line in enumerate(source.script.lines if source.script else (), 1):
        if "gputui" in line and (found := _SILENCE.search(line)):
            where = number if line[: found.start()].strip() else None
            silenced |= {(code, where) for code in re.findall(r"[\w-]+", found[1])}
    return [finding for finding in findings if not {(finding.code, None), (finding.code, finding.line)} & silenced]
