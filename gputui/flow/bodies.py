"""Which commands a request runs, and the findings on them. The shell's parser loads only where there are any."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gputui.lint.setting import JobSetting
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.syntax.language import is_shell
from gputui.syntax.options import Dialect
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import read_script
from gputui.syntax.source import Line, Source, combine

if TYPE_CHECKING:
    from gputui.lint.body.reading import Body

LONGEST_BODY = 2**18  # characters
_MOST_INNER_JOBS = 20


def code_of(source: Source) -> str:
    request, script = source.request, source.script
    if script:
        has_commands = script.first_command <= len(script.lines)
        return "\n".join(script.lines) if has_commands and is_shell(script.lines) else ""
    if request.tool == "sbatch":
        return request.get("wrap") or source.commands
    if not request.program or source.step_of:
        return ""
    if request.tool == "srun":
        return shlex.join(("srun", *request.program))
    return shlex.join(request.program)


def body_of(source: Source, setting: JobSetting) -> "Body | None":
    code = code_of(source)
    if not code or len(code) > LONGEST_BODY:
        return None
    from gputui.lint.body.reading import Body

    return Body(code, setting)


def of_inner_jobs(body: "Body") -> Iterator[Finding]:
    """What this job hands to sbatch is held against its own options."""
    from gputui.lint.body.reading import Body
    from gputui.lint.body.rules import body_findings

    release = body.setting.release
    submissions = [command for command in body.commands if command.name == "sbatch"]
    for sbatch in submissions[:_MOST_INNER_JOBS]:
        words = [word.text for word in sbatch.words[1:]]
        inner = next((inner for inner in reversed(body.scripts) if inner.is_submitted_by(sbatch)), None)
        if any(word.splits for word in sbatch.words):
            continue
        try:
            script = read_script(inner.text.text.encode(errors="replace"), "", Dialect(release)) if inner else None
        except InputError:
            continue
        source = combine("", Line("sbatch", words), script, {}, Dialect(release))
        resources = parse_resources(source.request, release)
        if (code := code_of(source)) and not resources.faults and not source.undecided:
            setting = JobSetting(source.request, resources, release=release, variables=body.setting.variables)
            for finding in body_findings(Body(code, setting, inner.line if inner else sbatch.line)):
                if finding.severity != "advice" and finding.line and finding.code != Code.SHELL_SYNTAX:
                    yield finding._replace(options=())
