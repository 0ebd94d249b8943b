"""Which of the linter's rules a request is held against, and in what order their findings are told."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gputui.cluster.state import Cluster
from gputui.lint import directives, guidance, needs, site_rules
from gputui.lint.causes import finding_of
from gputui.lint.environment import Environment
from gputui.lint.no_gpu import no_gpu
from gputui.lint.setting import JobSetting
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Said
from gputui.model.releases import Release
from gputui.syntax.language import is_shell
from gputui.syntax.options import GPU_OPTIONS, Dialect
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.script import read_script
from gputui.syntax.source import Line, Source, combine
from gputui.syntax.values import value_fault
from gputui.verdict.result import Verdict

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


def missing_names(body: "Body", environment: Environment) -> list[str]:
    """The files, folders and programs that the linter reports as missing, as the script writes them."""
    from gputui.lint.body.needs import needs_of

    absent = environment.absent(needs_of(body)) if environment.absent else ()
    return [need.name for need, _ in absent if need.kind != "module"]


def _miscounts(resources: Resources) -> bool:
    """Whether a number of nodes, tasks or GPUs could not be read."""
    unread = {name for fault in resources.faults if fault.code == Code.INVALID_VALUE for name in fault.options}
    return not unread.isdisjoint(("nodes", "ntasks", "ntasks-per-node", *GPU_OPTIONS))


def _place(finding: Finding) -> tuple[bool, bool, bool, int]:
    return finding.code != Code.NOT_SUBMITTED, finding.severity == "advice", finding.line is None, finding.line or 0


@dataclass(frozen=True)
class Linter:
    source: Source
    cluster: Cluster | None
    environment: Environment
    resources: Resources
    verdict: Verdict  # after repairs
    of_the_build: Sequence[Finding] = ()

    def in_order(self) -> tuple[Finding, ...]:
        source = self.source
        found = [
            *source.findings,
            *self.of_the_script,
            *self._of_the_body(),
            *self._of_the_request(),
            *self.of_the_build,
        ]
        explained = {
            name for finding in found if finding.code == Code.VARIABLE_IN_DIRECTIVE for name in finding.options
        }
        found += [finding for finding in self._of_the_verdict() if explained.isdisjoint(finding.options[:1])]
        if not self.verdict.is_taken_by_site:
            found += site_rules.pointer_to_port(self.cluster, source)
        if source.undecided:
            found = self._without_faults_of_variables(found)
        placed = (finding._replace(line=finding.line or source.line_of(*finding.options)) for finding in found)
        kept = directives.unsilenced(source, list(dict.fromkeys(placed)))
        return tuple(sorted(kept, key=_place))

    def _without_faults_of_variables(self, found: list[Finding]) -> list[Finding]:
        """A value that the shell has yet to fill in is not invalid, though the way it is written may be."""
        request, as_written = self.source.request, set(self.source.findings)
        unfilled = (setting for setting in self.source.settings if "$" in setting.value)
        faults = {value_fault(setting.name, setting.value, self._release, request.tool) for setting in unfilled}

        def blames_a_variable(finding: Finding) -> bool:
            if finding in as_written:
                return finding.message in faults
            return any("$" in (request.get(name) or "") for name in finding.options)

        return [finding for finding in found if not (finding.code == Code.INVALID_VALUE and blames_a_variable(finding))]

    @property
    def _release(self) -> Release | None:
        return self.cluster.config.version if self.cluster else None

    @cached_property
    def of_the_script(self) -> list[Finding]:
        script = self.source.script
        if script is None:
            return []
        found = [*directives.ignored_directives(script), *directives.variables(script)]
        return [*found, *directives.repeats(script.settings), *directives.control_characters(script)]

    @cached_property
    def _body(self) -> "Body | None":
        source, environment = self.source, self.environment
        release = self._release if source.request.tool == "sbatch" else None  # salloc's srun is given its -c
        setting = JobSetting(
            source.request, self.resources, self.verdict, release, environment.variables, environment.folder
        )
        return body_of(source, setting)

    def _of_the_body(self) -> Iterator[Finding]:
        body, source, absent = self._body, self.source, self.environment.absent
        if body is None:
            if code_of(source):
                yield Finding(Code.PROCESSES, Said("body-too-long", most=LONGEST_BODY))
            return
        from gputui.lint.body.inherited import inherited_variables
        from gputui.lint.body.needs import needs_of
        from gputui.lint.body.rules import body_findings
        from gputui.lint.body.shell import grammar

        has_no_layout = (source.script and source.script.heterogeneous) or _miscounts(self.resources)
        found = list(grammar(body) if has_no_layout else body_findings(body))
        found += of_inner_jobs(body)
        if source.request.tool != "srun":
            found += inherited_variables(body, self.cluster)
        if absent:
            found += needs.missing(absent(needs_of(body)))
        if source.request.tool != "sbatch":  # it may be a shell, in which the user starts the work
            found = [finding for finding in found if finding.code != Code.UNUSED_NODES]
        yield from (finding if source.script else finding._replace(line=None) for finding in found)

    def _of_the_request(self) -> Iterator[Finding]:
        source, request, environment = self.source, self.source.request, self.environment
        yield from directives.repeats([typed for typed in source.settings if typed.words and typed.line is None])
        yield from directives.surprises(request)
        if source.step_of:
            return
        folders = directives.log_folders(request, "").values()
        if request.tool == "sbatch" and (environment.is_live or not any(map(os.path.isabs, folders))):
            exists = environment.log_folders.__contains__
            yield from directives.missing_log_folders(request, environment.user, self._release, exists)
        at_fault = {name for finding in (*self.of_the_script, *self.resources.faults) for name in finding.options}
        at_fault |= {name for cause in self.verdict.causes if cause.code == Code.UNKNOWN_GPU for name in cause.options}
        if at_fault.isdisjoint(GPU_OPTIONS):
            yield from no_gpu(source, self.resources, self.cluster, self.verdict, self._body)
        yield from site_rules.broken_options(environment.site, request, self.resources)
        yield from (Finding(Code.SITE_FILE, fault) for fault in environment.site_problems)

    def _of_the_verdict(self) -> Iterator[Finding]:
        cluster, verdict, script = self.cluster, self.verdict, self.source.script
        if cluster is None:
            yield from self.resources.faults
        elif self.source.step_of:
            yield from (Finding(cause.code, cause.message, options=cause.options) for cause in verdict.causes)
        else:
            if not (script and script.heterogeneous):
                yield from map(finding_of, verdict.causes)
            yield from (Finding(Code.HIDDEN, doubt) for doubt in verdict.doubts)
            yield from (Finding(Code.HIDDEN, problem.message) for problem in cluster.problems[:5])
            yield from site_rules.site_findings(verdict)
            yield from site_rules.broken_amounts(cluster, self.resources, verdict)
            yield from guidance.guidance(cluster, self.resources, verdict)
