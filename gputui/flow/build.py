"""The user's choices → the request, its verdict, and exactly what would be run."""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import count

from gputui.cluster.state import Cluster
from gputui.flow.inputs import Input
from gputui.flow.load import ClusterReading
from gputui.host import files
from gputui.host.login_node import LoginNode
from gputui.host.python_envs import environments_here, lacks_jupyter, with_python
from gputui.lint import environment, guidance, needs, site_rules
from gputui.lint.linter import code_of
from gputui.model.choices import KEPT_NAME, UserChoices
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Said
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.report.assessment import Assessment
from gputui.scripts.batch import batch_script, options_for
from gputui.scripts.commands import interactive_argv, program_words, unwrapped, wrapped
from gputui.scripts.commands import program_text as program_text  # FORWARD
from gputui.scripts.sweep import sweep_findings, task_count
from gputui.scripts.vendors import vendor_of
from gputui.suggest.defaults import Built, complete, in_users_terms, suits
from gputui.suggest.needs import gpus_of
from gputui.suggest.spelling.changes import AtSite, spelling_findings
from gputui.suggest.spelling.trials import Ask
from gputui.suggest.spelling.verdicts import judge_at_site
from gputui.suggest.spelling.wish import Wish
from gputui.suggest.whole_nodes import count_unknown
from gputui.syntax.command import argv_of
from gputui.syntax.options import CPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS, inherited_options
from gputui.syntax.resources import parse_resources
from gputui.syntax.rewrite import with_options
from gputui.syntax.source import Source
from gputui.verdict.layout import kinds_on


def choices_from(source: Source) -> UserChoices:
    """What a script, a pasted line or some options ask for."""
    request = source.request
    if code := request.get("wrap"):
        request = replace(request.edited({"wrap": None}), program=with_python(unwrapped(code)))
    if request.tool == "srun":
        request = request.edited({"pty": None})
    return UserChoices(request, as_written=source.script is not None)


def program_of(text: str) -> tuple[str, ...]:
    """Reads a program as it is typed into a field."""
    return with_python(program_words(text))


def _refusals(script: Source | None) -> list[Finding]:
    return [finding for finding in script.findings if finding.refused] if script else []


class Build:
    def __init__(
        self,
        reading: ClusterReading,
        machine: LoginNode,
        choices: UserChoices,
        opened: Input | None = None,
        *,
        unsaved: bool = False,
        only_printed: bool = False,
        completing: Callable[[Cluster, UserChoices], Built] = complete,
        ask: Ask | None = None,
    ) -> None:
        """`opened` is the user's script, where the choices came from one; `unsaved`, that it differs from its file.

        A generated script that is `only_printed` is the user's to save, so it needs no free name. Such a build
        may also overrule an option of the user's that the site refuses, but for the time; on the screen that is a fix.
        Without `ask`, only what the site has answered already counts.
        """
        self.reading, self.choices, self.opened, self._machine = reading, choices, opened, machine
        cluster, request, script_options = reading.cluster, choices.request, choices.script_options
        self._only_printed = only_printed
        self.keeps = choices.keep and request.tool != "sbatch" and (opened is not None or not request.program)
        if request.get("job-name") == KEPT_NAME:  # from a job that was loaded; the name must not mark another
            request = request.edited({"job-name": None})
        if self.keeps:
            kept = {"job-name": request.get("job-name") or KEPT_NAME, "no-shell": ""}
            request = replace(request.edited(kept), tool="salloc")
        elif request.tool == "salloc" and cluster.site.interactive_command == "srun":
            request = replace(request, tool="srun")
        self._own_script = machine.read_script(opened.name, opened.data) if opened else None
        if not opened and request.tool == "sbatch" and request.program and not script_options:
            self._own_script = machine.script_at(request.program[0])
        self._header = self._own_script.request.options if self._own_script else {}
        if self._own_script and not opened:
            request = self._over_the_header(request)
        inherited = inherited_options(request.tool, machine.variables, cluster.config.version)
        if not choices.as_written:  # what the environment would add unseen is shown, and judged
            request = environment.adopted(request, script_options, inherited)
        if reading.origin.cluster:
            request = request.edited({"clusters": reading.origin.cluster})
        if script_options:
            request = options_for(script_options, request, cluster.config.version)
        node_files = machine.node_files(request)
        listed = replace(choices, request=node_files.listed)
        self.wanted = completing(cluster, listed)  # before it is written as the site wants it
        pinned = frozenset((*inherited, *(() if opened else self._header)))  # no command line can take those away
        (completed, self.verdict), site, remarks = self._for_the_site(listed, pinned, ask)
        self.request = node_files.with_paths(completed)
        self._resources = parse_resources(completed, cluster.config.version)
        # sbatch reads the whole file first, so no option on its command line makes up for a refusal.
        refusals = _refusals(self._own_script)
        self._file_is_outdated = unsaved or bool(opened and refusals)
        if opened and refusals:
            refusals = _refusals(machine.read_script(opened.name, self.script))
        self._beaten = environment.beaten_directives(self.request, inherited) if script_options else {}
        if self.request.tool == "sbatch":
            commands = code_of(self._own_script) if self._own_script else program_text(self.request.program)
            commands = "" if opened or script_options else commands
            source = Source("build", self.request, findings=(*refusals, *self._beaten.values()), commands=commands)
            argv = argv_of(self._on_the_command_line())
        else:
            source = Source("build", self.request)
            request = replace(self.request, program=()) if opened else self.request
            shell = machine.variables.get("SHELL") or "/bin/bash"
            argv = interactive_argv(request, self._resources, cluster.config, shell)
        narrowed = suits(replace(choices, kind=None)) if choices.vram else None
        here = machine.environment_for(source)
        self.assessment = Assessment(
            source, cluster, here, reading.waits_for, self.verdict, argv, narrowed, site, remarks
        )

    def _for_the_site(
        self, choices: UserChoices, pinned: frozenset[str], ask: Ask | None
    ) -> tuple[Built, AtSite | None, list[Finding]]:
        cluster, check = self.reading.cluster, self.reading.site_check
        remarks = list(count_unknown(cluster, gpus_of(parse_resources(choices.request, None)), self.wanted.request))
        if (
            not cluster.config.submit_plugins
            or not self.wanted.verdict.resources
            or self.wanted.verdict.resources.faults
        ):
            return self.wanted, None, remarks
        wish = Wish(cluster, choices, self.wanted, pinned)
        if not check.can_ask(cluster):
            unasked = judge_at_site(cluster, wish.request, None, wish.partition)
            return Built(wish.request, unasked) if unasked.rewritten else self.wanted, None, remarks
        spelling = check.spelling(wish, ask, as_written=choices.as_written)
        overruled = spelling.best.version.overruled
        is_for_the_user = choices.as_written or "time" in overruled or (overruled and not self._only_printed)
        shown = spelling.first if is_for_the_user else spelling.best
        # A request that waits has its answer, and its fixes are not worth more questions.
        spell = partial(check.spelling, ask=ask if shown.verdict.outcome == "never" else None)
        remarks += spelling_findings(wish, shown.request, shown.version.overruled, spelling.why)
        site = AtSite(lambda: spelling, spell, choices.request)
        return in_users_terms(choices, Built(shown.request, shown.verdict)), site, remarks

    def was_refused(self, printed: str, reading: ClusterReading | None = None) -> None:
        """By Slurm, when it was launched. The next build, in that reading, takes it for the site's answer."""
        (reading or self.reading).site_check.was_refused(self._machine.node_files(self.request).listed, printed)

    def _over_the_header(self, request: Request) -> Request:
        """A script's way of asking for CPUs or memory displaces the others."""
        groups = [group for group in (CPU_OPTIONS, MEMORY_OPTIONS) if self._header.keys() & group]
        rivals = {name: None for group in groups for name in group if name not in self._header}
        rivals |= {name: None for name in MAY_BE_LEFT_OUT if name in self._header and request.get(name) == ""}
        return replace(request, options=self._header | request.edited(rivals).options)

    def _on_the_command_line(self) -> Request:
        request, options = self.request, self.request.options
        if self.choices.script_options:  # only the command line beats the environment
            return Request({name: options[name] for name in self._beaten}, (self.script_name,))
        if self._own_script:  # its directives need no repeating
            return request.edited({name: None for name in options if self._header.get(name) == options[name]})
        return wrapped(request)

    @cached_property
    def script_name(self) -> str:
        """For a generated script, the first that is free or holds this very text, so that no file is replaced."""
        if self.opened:
            return self.opened.name
        name = "".join(char if char.isalnum() or char in "._" else "-" for char in self.request.get("job-name") or "")
        stem = name.strip(".-") or "job"
        paths = (f"{stem}-{number}.sbatch" if number > 1 else f"{stem}.sbatch" for number in count(1))
        return next(path for path in paths if self._only_printed or self._may_save_as(path))

    def _may_save_as(self, path: str) -> bool:
        if not self.choices.script_options or not os.path.lexists(path):
            return True
        try:
            return files.holds(path, self.script)
        except InputError:  # there is no script yet, as while the program is being typed
            return True

    @property
    def needs_saving(self) -> bool:
        """Whether the command cannot carry the request: it can override a directive, but not drop one."""
        drops_a_directive = self.opened and self._header.keys() - self.request.options.keys()
        must_change = self.choices.script_options or self._file_is_outdated or drops_a_directive
        return self.request.tool == "sbatch" and bool(must_change)

    @cached_property
    def script(self) -> bytes:
        """The user's own with the edits made, or else a new one."""
        if self.opened:
            assert self._own_script and self._own_script.script
            return with_options(self._own_script.script, self.request.changes_from(Request(self._header)))
        assert self.choices.script_options
        cluster = self.reading.cluster
        kinds = kinds_on(cluster, self._resources, self.verdict.capable)
        vendor = vendor_of({kind.maker for kind in kinds})
        text = batch_script(
            self.request, self.choices.script_options, cluster.site, vendor, self.reading.cluster.config.version
        )
        return text.encode(errors="surrogateescape")

    @cached_property
    def script_fault(self) -> str:
        """Why no script can be written for the program that is given."""
        if self.choices.script_options and self.request.program:
            try:
                _ = self.script
            except InputError as error:
                return str(error)
        return ""

    def script_option_findings(self) -> Iterator[Finding]:
        """Apart from the others, because measuring the data to stage takes a moment."""
        options, cluster = self.choices.script_options, self.reading.cluster
        if not options:
            return
        yield from self._missing_here(options)
        yield from sweep_findings(options.sweeps, self.request)
        if options.sweeps and any(cause.refused and "array" in cause.options for cause in self.verdict.causes):
            yield Finding(Code.SWEEP_MISMATCH, Said("sweep-too-large", combinations=task_count(options.sweeps)))
        if options.jupyter and self.reading.origin.is_live and not cluster.site.modules and lacks_jupyter(options):
            able = (f"--{found.kind} {shlex.quote(found.value)}" for found in environments_here() if found.has_jupyter)
            yield Finding(Code.NO_JUPYTER, Said("no-jupyter", venv=options.venv, flag=next(able, "")))
        if options.launcher == "share":
            yield from guidance.ways_to_share(cluster)
        if options.checkpoint and not self.verdict.preemptable and "config" not in cluster.missing:
            yield Finding(Code.PREEMPTABLE, Said("only-time-signals", partition=self.verdict.partition))
        if options.stage and (ceiling := site_rules.scratch_ceiling(cluster, self.verdict)):
            allowed, rule = ceiling
            if (size := self._machine.size_of(options.stage, allowed)) > allowed:
                fact = Said("too-much-to-stage", folder=options.stage, size=size, allowed=allowed, rule=rule)
                yield Finding(Code.DATA_TOO_LARGE, fact)

    def _missing_here(self, options: ScriptOptions) -> Iterator[Finding]:
        """The script's venv, program, modules and data. A preset or the last request may come from another folder."""
        try:
            source = self._machine.read_script("", self.script)
        except InputError:  # there is no script yet
            return
        from gputui.lint.body.needs import needs_of
        from gputui.lint.body.rules import body_findings

        if not (body := self._machine.body(source, self.verdict)):
            return
        yield from (finding._replace(line=None) for finding in body_findings(body) if finding.severity != "advice")
        if absent := self._machine.environment_for(source).absent:
            needed = [need for need in needs_of(body) if need.name != "jupyter"]  # it has its own finding
            if options.stage:
                needed.append(needs.Need("folder", options.stage, 0, os.path.abspath(options.stage)))
            yield from (finding._replace(line=None) for finding in needs.missing(absent(needed)))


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
    return Build(
        reading, login_node, choices, opened, unsaved=unsaved, only_printed=only_printed, completing=completing, ask=ask
    )
