"""The linter: holds a request against every rule, and puts the findings in the order in which they are told."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gputui.cluster.state import Cluster
from gputui.lint import directives, guidance, request_rules, site_rules, spending
from gputui.lint.environment import Environment, JobContext, missing_findings
from gputui.lint.inside_job import inherited_variables
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS, Dialect
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.script import is_shell_script, read_script
from gputui.syntax.source import CommandLine, RequestSource, read_source
from gputui.syntax.values import value_fault
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Verdict

if TYPE_CHECKING:
    from gputui.lint.body.job import JobBody

LONGEST_BODY = 2**18  # characters
_MOST_INNER_JOBS = 20
_SILENCE = re.compile(r"#\s*gputui:?\s*(?:disable|ignore)[= ]\s*([\w, -]+)")


def commands_of(source: RequestSource) -> str:
    """The shell code that a request runs. Empty if there is none, or if its script is in another language."""
    request, script = source.request, source.script
    if script:
        has_commands = script.first_command <= len(script.lines)
        return "\n".join(script.lines) if has_commands and is_shell_script(script.lines) else ""
    if request.tool == "sbatch":
        return request.get("wrap") or source.commands
    if not request.program or source.step_of:
        return ""
    if request.tool == "srun":
        return shlex.join(("srun", *request.program))
    return shlex.join(request.program)


def body_of(source: RequestSource, context: JobContext) -> "JobBody | None":
    """Reads the commands that a request runs. None if there are none, or too many."""
    code = commands_of(source)
    if not code or len(code) > LONGEST_BODY:
        return None
    from gputui.lint.body.job import read_body

    return read_body(code, context)


def _of_inner_jobs(body: "JobBody") -> Iterator[Finding]:
    """Holds what the job hands to sbatch against the options that it is submitted with."""
    from gputui.lint.body.job import read_body
    from gputui.lint.body.rules import body_findings

    release = body.context.release
    submissions = [command for command in body.commands if command.name == "sbatch" and not command.may_be_off]
    for sbatch in submissions[:_MOST_INNER_JOBS]:
        if any(word.splits for word in sbatch.words):
            continue
        inner = next((inner for inner in reversed(body.scripts) if inner.is_submitted_by(sbatch)), None)
        try:
            script = read_script(inner.text.text.encode(errors="replace"), "", Dialect(release)) if inner else None
        except InputError:
            continue
        source = read_source(
            "", CommandLine("sbatch", [word.text for word in sbatch.words[1:]]), script, {}, Dialect(release)
        )
        resources = parse_resources(source.request, release)
        if (code := commands_of(source)) and not resources.faults and not source.undecided:
            context = JobContext(source.request, resources, release=release, variables=body.context.variables)
            for finding in body_findings(read_body(code, context, inner.line if inner else sbatch.line)):
                if finding.severity != "advice" and finding.line and finding.code != Code.SHELL_SYNTAX:
                    yield finding._replace(options=())


def missing_names(body: "JobBody", environment: Environment) -> list[str]:
    """The files, folders and programs that the linter reports as missing, as the script writes them."""
    from gputui.lint.body.prerequisites import prerequisites_of

    absent = environment.absent(prerequisites_of(body)) if environment.absent else ()
    return [need.name for need, _ in absent if need.kind != "module"]


def _has_unreadable_count(resources: Resources) -> bool:
    """Whether a number of nodes, tasks or GPUs could not be read."""
    unread = {name for fault in resources.faults if fault.code == Code.INVALID_VALUE for name in fault.options}
    return not unread.isdisjoint(("nodes", "ntasks", "ntasks-per-node", *GPU_OPTIONS))


def _reading_order(finding: Finding) -> tuple[bool, bool, bool, int]:
    return finding.code != Code.NOT_SUBMITTED, finding.severity == "advice", finding.line is None, finding.line or 0


def _unsilenced(source: RequestSource, findings: list[Finding]) -> list[Finding]:
    """Drops those that `# gputui: disable=CODE` names. It holds for its line or, on a line of its own, for the file."""
    silenced = set()
    for number, line in enumerate(source.script.lines if source.script else (), 1):
        if "gputui" in line and (found := _SILENCE.search(line)):
            where = number if line[: found.start()].strip() else None
            silenced |= {(code, where) for code in re.findall(r"[\w-]+", found[1])}
    return [finding for finding in findings if not {(finding.code, None), (finding.code, finding.line)} & silenced]


@dataclass(frozen=True)
class Linter:
    source: RequestSource
    cluster: Cluster | None
    environment: Environment
    resources: Resources
    verdict: Verdict  # after repairs
    of_the_build: Sequence[Finding] = ()
    runs: int = 1  # how often its script lets it run
    choices: UserChoices | None = None  # where the builder made the request

    def in_order(self) -> tuple[Finding, ...]:
        """Every finding: faults before advice, and each of those by line."""
        source = self.source
        found = [*source.findings, *self.of_the_script, *self._of_the_body(), *self._of_the_request()]
        found += self.of_the_build
        explained = {
            name for finding in found if finding.code == Code.VARIABLE_IN_DIRECTIVE for name in finding.options
        }
        found += [finding for finding in self._of_the_verdict() if explained.isdisjoint(finding.options[:1])]
        if not self.verdict.is_taken_by_site:
            found += site_rules.pointer_to_port(self.cluster, source)
        if source.undecided:
            found = self._without_faults_of_variables(found)
        placed = (finding._replace(line=finding.line or source.line_of(*finding.options)) for finding in found)
        kept = _unsilenced(source, list(dict.fromkeys(placed)))
        return tuple(sorted(kept, key=_reading_order))

    def _without_faults_of_variables(self, found: list[Finding]) -> list[Finding]:
        """Drops complaints of a value that the shell has yet to fill in, but not those of how it is written."""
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
        return [finding for rule in directives.RULES for finding in rule(script)] if script else []

    @cached_property
    def _body(self) -> "JobBody | None":
        source, environment = self.source, self.environment
        release = self._release if source.request.tool == "sbatch" else None  # salloc's srun is given its -c
        context = JobContext(
            source.request, self.resources, self.verdict, release, environment.variables, environment.folder
        )
        return body_of(source, context)

    def _of_the_body(self) -> Iterator[Finding]:
        body, source, absent = self._body, self.source, self.environment.absent
        if body is None:
            if commands_of(source):
                message = f"the script has over {LONGEST_BODY:,} characters, so only its directives are checked"
                yield Finding(Code.PROCESSES, message)
            return
        from gputui.lint.body import model_fit, prerequisites, rules

        has_no_layout = (source.script and source.script.heterogeneous) or _has_unreadable_count(self.resources)
        found = list(rules.shell_mistakes(body) if has_no_layout else rules.body_findings(body))
        found += _of_inner_jobs(body)
        if self.cluster and not has_no_layout:
            kinds = kinds_on(self.cluster, self.resources, self.verdict.capable)
            found += model_fit.unfit_models(body, kinds, self.environment.find_model)
        if source.request.tool != "srun":
            found += inherited_variables(body, self.cluster)
        if absent:
            found += missing_findings(absent(prerequisites.prerequisites_of(body)))
        if source.request.tool != "sbatch":  # it may be a shell, in which the user starts the work
            found = [finding for finding in found if finding.code != Code.UNUSED_NODES]
        yield from (finding if source.script else finding._replace(line=None) for finding in found)

    def _of_the_request(self) -> Iterator[Finding]:
        source, resources, verdict, environment = self.source, self.resources, self.verdict, self.environment
        faulty = {name for finding in (*self.of_the_script, *resources.faults) for name in finding.options}
        faulty |= {name for cause in verdict.causes if cause.code == Code.UNKNOWN_GPU for name in cause.options}
        given = request_rules.RequestInContext(
            source.request, source, resources, verdict, self.cluster, environment, self._body, faulty, self._as_given
        )
        for rule in request_rules.RULES:
            yield from rule(given)
        if not source.step_of:
            yield from site_rules.broken_options(environment.site, source.request, resources)
            yield from (Finding(Code.SITE_FILE, fault) for fault in environment.site_problems)

    def _of_the_verdict(self) -> Iterator[Finding]:
        cluster, verdict, script = self.cluster, self.verdict, self.source.script
        if cluster is None:
            yield from self.resources.faults
        elif self.source.step_of:
            yield from (Finding(cause.code, cause.message, options=cause.options) for cause in verdict.causes)
        else:
            if not (script and script.heterogeneous):
                yield from (cause.as_finding() for cause in verdict.causes)
            yield from (Finding(Code.HIDDEN, doubt) for doubt in verdict.doubts)
            yield from (Finding(Code.HIDDEN, problem.message) for problem in cluster.problems[:5])
            yield from site_rules.site_findings(verdict)
            yield from site_rules.broken_amounts(cluster, self.resources, verdict)
            yield from site_rules.forbidden_use(
                cluster.site, self.source.request.tool, commands_of(self.source), verdict.minutes
            )
            yield from spending.over_allowance(cluster, self.resources, verdict, self.runs)
            for finding in guidance.guidance(cluster, self.resources, verdict, self.runs):
                # Only who sets the memory may have meant the card's.
                is_idle = finding.code == Code.VRAM and not self._as_given.first_of(*MEMORY_OPTIONS)
                yield finding._replace(is_routine=True) if is_idle else finding

    @property
    def _as_given(self) -> Request:
        """The request before the builder filled it in."""
        return self.choices.request if self.choices else self.source.request
