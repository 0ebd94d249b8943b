"""Builds a complete request from the user's choices: its verdict, and exactly what would be run."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster
from gputui.flow.assess import assess
from gputui.flow.inputs import Input
from gputui.flow.load import ClusterReading
from gputui.gpus.need import CardNeed
from gputui.host import files
from gputui.host.giving_way import give_way
from gputui.host.login_node import LoginNode
from gputui.host.projects import projects_of
from gputui.host.python_envs import with_python
from gputui.lint.environment import adopted, beaten_directives
from gputui.lint.linter import commands_of
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.lint.site_rules import forbidden_use
from gputui.model.choices import KEPT_NAME, UserChoices
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.model.script_options import SCRIPT_OPTIONS, ScriptOptions
from gputui.model.site import FEATURE_OF_OPTION, Site
from gputui.model.site_answer import Ask
from gputui.report.assessment import Assessment
from gputui.scripts.commands import interactive_argv, program_text, program_words, unwrapped, with_program_in_wrap
from gputui.suggest.card_need import model_findings, need_for
from gputui.suggest.defaults import complete, in_users_terms
from gputui.suggest.gpu_choice import count_unknown, gpus_of, untyped_value
from gputui.suggest.search import Built
from gputui.suggest.spelling.verdicts import judge_at_site
from gputui.syntax.arguments import argv_of
from gputui.syntax.options import (
    CPU_OPTIONS,
    GPU_OPTIONS,
    MAY_BE_LEFT_OUT,
    MEMORY_OPTIONS,
    InheritedOption,
    inherited_options,
)
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.script import with_options
from gputui.syntax.source import RequestSource
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Verdict

if TYPE_CHECKING:  # the start does not wait for these
    from gputui.suggest.spelling.changes import AtSite

_SOURCE_FILE = re.compile(r"([\w./-]*/)?\w[\w.-]*\.(py|sh|R|jl)", re.ASCII)


def choices_from(source: RequestSource) -> UserChoices:
    """The choices that a script, a pasted line or some options stand for."""
    request = source.request
    if code := request.get("wrap"):
        request = replace(request.edited({"wrap": None}), program=with_python(unwrapped(code)))
    if request.tool == "srun":
        request = request.edited({"pty": None})
    return UserChoices(request, as_written=source.script is not None)


def program_of(text: str) -> tuple[str, ...]:
    """Reads a program as it is typed into a field."""
    return with_python(program_words(text))


def without_wrap(choices: UserChoices, login_node: LoginNode) -> UserChoices:
    """Gives a batch job's command a generated script, where `gputui build` would put it in --wrap."""
    request = choices.request
    if code := request.get("wrap"):  # from a stored request
        request = Request(request.edited({"wrap": None}).options, request.program or unwrapped(code), "sbatch")
    if request.tool != "sbatch" or not request.program or login_node.script_at(request.program[0]):
        return replace(choices, request=request)
    return replace(choices, request=request, script_options=choices.script_options or ScriptOptions())


def named(choices: UserChoices) -> UserChoices:
    """Names a generated script's job after what it runs, so that the Jobs tab tells one from another."""
    request, options = choices.request, choices.script_options
    if not options or "job-name" in request:
        return choices
    sources = (Path(word).stem for word in request.program if _SOURCE_FILE.fullmatch(word))
    name = next(sources, "notebook" if options.jupyter else None)
    return replace(choices, request=request.edited({"job-name": name}))


@dataclass(frozen=True, eq=False)
class BatchFile:
    """The script that a request is saved as: the opened one with the edits made, or else a generated one."""

    cluster: Cluster
    request: Request
    options: ScriptOptions | None
    opened: RequestSource | None
    resources: Resources
    nodes: NodeSet  # those that the job could run on

    @cached_property
    def data(self) -> bytes:
        """Raises InputError where none can be written, as while the program is being typed."""
        from gputui.scripts.batch import batch_script
        from gputui.scripts.vendors import vendor_of

        if self.opened:
            assert self.opened.script
            return with_options(self.opened.script, self.request.changes_from(self.opened.request))
        assert self.options
        vendor = vendor_of({kind.maker for kind in kinds_on(self.cluster, self.resources, self.nodes)})
        site, release = self.cluster.site, self.cluster.config.version
        text = batch_script(self.request, self.options, site, vendor, release, projects_of(self.options))
        return text.encode(errors="surrogateescape")

    def path(self, *, must_be_free: bool) -> str:
        """A generated script takes the job's name, with a number if another file has that."""
        if self.opened:
            return self.opened.name
        name = "".join(char if char.isalnum() or char in "._" else "-" for char in self.request.get("job-name") or "")
        stem = name.strip(".-") or "job"
        paths = (f"{stem}-{number}.sbatch" if number > 1 else f"{stem}.sbatch" for number in count(1))
        return next(path for path in paths if not must_be_free or self._may_save_as(path))

    def _may_save_as(self, path: str) -> bool:
        if not self.options or not os.path.lexists(path):
            return True
        try:
            return files.holds(path, self.data)
        except InputError:
            return True


@dataclass(frozen=True, eq=False)
class Build:
    """A complete request, its assessment, and exactly what would be run. `build_request` makes one."""

    reading: ClusterReading
    login_node: LoginNode
    choices: UserChoices
    opened: Input | None  # the user's script, where the choices came from one
    keeps: bool  # it only takes the GPU, for a shell that outlives the connection
    need: CardNeed
    wanted: Built  # before it is written as the site wants it
    request: Request
    verdict: Verdict  # of the request alone; the assessment's also counts what sbatch refuses in a script
    assessment: Assessment
    file: BatchFile
    script_name: str
    needs_saving: bool  # the command alone cannot carry the request

    @property
    def script(self) -> bytes:
        return self.file.data

    @cached_property
    def script_fault(self) -> str:
        """Why no script can be written for the program that is given."""
        if self.choices.script_options and self.request.program:
            try:
                _ = self.script
            except InputError as error:
                return str(error)
        return ""

    def findings(self) -> tuple[Finding, ...]:
        """All remarks on the request; on an opened script, as it would be saved. It may read files."""
        if not self.opened or self.request.tool != "sbatch":
            return (*self.assessment.findings, *self._script_option_findings())
        source = self.opened._replace(data=self.script).read_for(self.reading)
        return assess(source, self.reading, self.login_node, self.verdict if self.verdict.answer else None).findings

    def first_error(self, findings: Sequence[Finding]) -> Finding | None:
        """A comment may silence a site's rule among the findings, but not lift it."""
        return next((found for found in (*findings, *self.forbidden) if found.severity == "error"), None)

    def fails_with(self, findings: Sequence[Finding]) -> bool:
        return self.assessment.verdict.outcome == "never" or self.first_error(findings) is not None

    @cached_property
    def forbidden(self) -> tuple[Finding, ...]:
        """The site's rules that keep gputui from launching it."""
        site, script = self.reading.cluster.site, b""
        if not (site.disabled or site.max_interactive_time):  # the screen asks on every key
            return ()
        if self.opened or (self.choices.script_options and self.choices.is_interactive):
            with suppress(InputError):
                script = self.script
        return tuple(forbidden_use(site, self.request.tool, os.fsdecode(script), self.verdict.minutes))

    def _script_option_findings(self) -> Iterator[Finding]:
        from gputui.host.script_findings import missing_for_script, option_findings
        from gputui.report.sweeps import cards_of_a_sweep

        if not (options := self.choices.script_options):
            return
        yield from self.forbidden
        with suppress(InputError):  # there may be no script yet
            yield from missing_for_script(self.login_node, self.script, options, self.verdict)
        yield from option_findings(self.login_node, self.reading.cluster, options, self.request, self.verdict)
        if options.sweeps:
            yield from cards_of_a_sweep(self.reading.cluster, self.choices, self.verdict)

    def was_refused(self, printed: str, reading: ClusterReading | None = None) -> None:
        """Notes that Slurm refused the launch. The next build, on that reading, takes this for the site's answer."""
        (reading or self.reading).site_check.was_refused(self.login_node.node_files(self.request).listed, printed)


class _AsTheSiteWants(NamedTuple):
    built: Built
    site: "AtSite | None" = None
    remarks: Sequence[Finding] = ()


def build_request(
    reading: ClusterReading,
    login_node: LoginNode,
    choices: UserChoices,
    opened: Input | None = None,
    *,
    unsaved: bool = False,
    only_printed: bool = False,
    completing: Callable[[Cluster, UserChoices], Built] = complete,
    ask: Ask | None = None,
) -> Build:
    """Fills in what the user left out, writes it as the site wants it, and assesses the result.

    `opened` is the user's script, where the choices came from one, and `unsaved` says that it differs from its file.
    A script that is `only_printed` is the user's to save, so it needs no free name.
    Without `ask`, only what the site has answered already counts.
    """
    cluster, options = reading.cluster, choices.script_options
    keeps = choices.keep and choices.request.tool != "sbatch" and (opened is not None or not choices.request.program)
    _refuse_disabled(cluster.site, options, keeps=keeps)
    own_script = _own_script(login_node, choices, opened)
    header = own_script.request.options if own_script and not opened else {}
    request = _over_the_header(_with_its_tool(choices.request, cluster, keeps), header)
    inherited = inherited_options(request.tool, login_node.variables, cluster.config.version)
    node_files = login_node.node_files(_with_what_is_implied(request, choices, reading, inherited))

    listed = replace(choices, request=node_files.listed)
    wanted = completing(cluster, listed)
    pinned = frozenset((*inherited, *header))  # no command line can take those away
    (completed, verdict), site, remarks = _for_the_site(reading, listed, wanted, pinned, ask, may_overrule=only_printed)
    if asks_for_no_gpu(listed.request):  # what stands in the environment or the script has to be overridden
        completed = completed.edited(
            {name: untyped_value(name, 0) for name in GPU_OPTIONS if name in pinned - completed.options.keys()}
        )
    request, resources = node_files.with_paths(completed), parse_resources(completed, cluster.config.version)

    file = BatchFile(cluster, request, options, own_script if opened else None, resources, verdict.capable)
    name = file.path(must_be_free=not only_printed)
    if request.tool == "sbatch":
        source, argv = _for_sbatch(login_node, file, name, own_script, inherited)
    else:
        source, shell = RequestSource("build", request), login_node.variables.get("SHELL") or "/bin/bash"
        argv = interactive_argv(replace(request, program=()) if opened else request, resources, cluster.config, shell)

    need = need_for(listed)
    if need.model:
        remarks = (*remarks, *model_findings(need.model, kinds_on(cluster, resources, verdict.capable), verdict))
    assessment = Assessment(
        source,
        cluster,
        login_node.environment_for(source),
        reading.waits_for,
        judged=verdict,
        command=argv,
        suits=need.is_met_by if need else None,
        with_model=listed if need.model else None,
        choices=listed,
        own_script=own_script,
        site=site,
        time_cap=cluster.site.max_interactive_time if choices.is_interactive else None,
        of_the_build=(
            *count_unknown(cluster, gpus_of(parse_resources(listed.request, None)), wanted.request),
            *remarks,
        ),
        pause=give_way,
    )
    needs_saving = request.tool == "sbatch" and (unsaved or _differs_from_the_disk(file))
    return Build(
        reading,
        login_node,
        choices,
        opened,
        keeps,
        need,
        wanted,
        request,
        verdict,
        assessment,
        file,
        name,
        needs_saving,
    )


def _refuse_disabled(site: Site, options: ScriptOptions | None, *, keeps: bool) -> None:
    if keeps:
        site.require("keep", "--keep")
    for name, feature in FEATURE_OF_OPTION.items():
        if options and getattr(options, name):
            site.require(feature, SCRIPT_OPTIONS[name].flag)


def _own_script(login_node: LoginNode, choices: UserChoices, opened: Input | None) -> RequestSource | None:
    """The user's batch script: the one that was opened, or the one that stands as sbatch's program."""
    if opened:
        return login_node.read_script(opened.name, opened.data)
    if choices.request.tool == "sbatch" and choices.request.program and not choices.script_options:
        return login_node.script_at(choices.request.program[0])
    return None


def _with_its_tool(request: Request, cluster: Cluster, keeps: bool) -> Request:
    """A kept shell is salloc's, and bears its name. Any other interactive job uses the command that the site wants."""
    if request.get("job-name") == KEPT_NAME:  # from a job that was loaded; the name must not mark another
        request = request.edited({"job-name": None})
    if keeps:
        kept = {"job-name": request.get("job-name") or KEPT_NAME, "no-shell": ""}
        return replace(request.edited(kept), tool="salloc")
    if request.tool == "salloc" and cluster.site.interactive_command == "srun":
        return replace(request, tool="srun")
    return request


def _over_the_header(request: Request, header: dict[str, str]) -> Request:
    """Lays the request over a script's directives. The script's way of asking for CPUs or memory displaces others."""
    groups = [group for group in (CPU_OPTIONS, MEMORY_OPTIONS) if header.keys() & group]
    rivals = {name: None for group in groups for name in group if name not in header}
    rivals |= {name: None for name in MAY_BE_LEFT_OUT if name in header and request.get(name) == ""}
    return replace(request, options=header | request.edited(rivals).options)


def _with_what_is_implied(
    request: Request, choices: UserChoices, reading: ClusterReading, inherited: Mapping[str, InheritedOption]
) -> Request:
    """Adds the options that follow from the environment, from -M and from the script's options."""
    if not choices.as_written:  # what the environment would add unseen is shown, and judged
        unwanted = GPU_OPTIONS if asks_for_no_gpu(request) else ()
        wanted = {name: option for name, option in inherited.items() if name not in unwanted}
        request = adopted(request, choices.script_options, wanted)
    if reading.origin.cluster:
        request = request.edited({"clusters": reading.origin.cluster})
    if choices.script_options:
        from gputui.scripts.batch import options_for

        request = options_for(choices.script_options, request, reading.cluster.config.version)
    return request


def _for_the_site(
    reading: ClusterReading,
    choices: UserChoices,
    wanted: Built,
    pinned: frozenset[str],
    ask: Ask | None,
    *,
    may_overrule: bool,
) -> _AsTheSiteWants:
    """Writes the request as the site's submit plugin takes it.

    With `may_overrule`, an option of the user's that the site refuses is changed, but for the time. Else that is a fix.
    """
    cluster, check = reading.cluster, reading.site_check
    if not cluster.config.submit_plugins or not wanted.verdict.resources or wanted.verdict.resources.faults:
        return _AsTheSiteWants(wanted)
    from gputui.flow.site_check import spell_for_site
    from gputui.suggest.spelling.changes import AtSite, spelling_findings
    from gputui.suggest.spelling.wish import Wish

    wish = Wish(cluster, choices, wanted, pinned)
    if not check.can_ask(cluster):
        unasked = judge_at_site(cluster, wish.request, None, wish.partition)
        return _AsTheSiteWants(Built(wish.request, unasked) if unasked.rewritten else wanted)
    spelling = spell_for_site(check, wish, ask, as_written=choices.as_written)
    overruled = spelling.best.version.overruled
    is_for_the_user = choices.as_written or "time" in overruled or (overruled and not may_overrule)
    shown = spelling.first if is_for_the_user else spelling.best
    # A request that waits has its answer, and its fixes are not worth more questions.
    spell = partial(spell_for_site, check, ask=ask if shown.verdict.outcome == "never" else None)
    return _AsTheSiteWants(
        in_users_terms(choices, Built(shown.request, shown.verdict)),
        AtSite(lambda: spelling, spell, choices.request),
        list(spelling_findings(wish, shown.request, shown.version.overruled, spelling.why)),
    )


def _for_sbatch(
    login_node: LoginNode,
    file: BatchFile,
    name: str,
    own_script: RequestSource | None,
    inherited: Mapping[str, InheritedOption],
) -> tuple[RequestSource, list[str]]:
    """What the linter is to see of a batch job, and the sbatch line."""
    request = file.request
    # sbatch reads the whole file first, so no option on its command line makes up for a refusal.
    refusals = _refusals(own_script)
    if file.opened and refusals:
        refusals = _refusals(login_node.read_script(name, file.data))
    if file.options:  # only the command line beats the environment
        beaten = beaten_directives(request, inherited)
        line = Request({option: request.options[option] for option in beaten}, (name,))
        return RequestSource("build", request, findings=(*refusals, *beaten.values())), argv_of(line)
    if own_script is None:
        source = RequestSource("build", request, commands=program_text(request.program))
        return source, argv_of(with_program_in_wrap(request))
    repeated = {option: None for option, value in request.options.items() if own_script.request.get(option) == value}
    commands = "" if file.opened else commands_of(own_script)
    return RequestSource("build", request, findings=refusals, commands=commands), argv_of(request.edited(repeated))


def _refusals(script: RequestSource | None) -> tuple[Finding, ...]:
    return tuple(finding for finding in script.findings if finding.refused) if script else ()


def _differs_from_the_disk(file: BatchFile) -> bool:
    """Whether sbatch needs the file to be written. Its command line can override a directive, but not drop one."""
    if file.options:
        return True
    if not file.opened:
        return False
    return bool(_refusals(file.opened) or file.opened.request.options.keys() - file.request.options.keys())
