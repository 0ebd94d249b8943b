"""The request while it is being edited: the choices, the texts as typed, and the build that follows from them.

A draft never changes. Each edit gives a new one, or raises InputError and leaves the old one standing.
"""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from gputui.cluster.state import Cluster
from gputui.flow.assess import repaired, why_left_alone
from gputui.flow.build import Build, build_request, choices_from, named, without_wrap
from gputui.flow.inputs import Input, login_node_for, script_input
from gputui.flow.load import ClusterReading
from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import CardNeed
from gputui.host import files
from gputui.host.login_node import LoginNode
from gputui.host.python_envs import Workspace, notebook_options, program_options
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import SCRIPT_OPTIONS, ScriptOptions
from gputui.model.site_answer import Ask
from gputui.model.workload import Workload
from gputui.suggest.defaults import complete
from gputui.suggest.gpu_choice import gpu_item, with_gpu, with_gpu_count
from gputui.suggest.offers import Fix
from gputui.suggest.search import Built
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import LARGEST
from gputui.syntax.source import CommandLine
from gputui.ui.form.fields import FIELDS, asked_gpus
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on

RunKind = Literal["shell", "notebook", "editor", "program", "sweep"]
RUN_KINDS: tuple[RunKind, ...] = get_args(RunKind)
FRESH = UserChoices(Request({}, tool="salloc"))
NARROWING_OPTIONS = ("constraint", "nodelist", "exclude")


@dataclass(frozen=True, eq=False)
class Draft:
    login_node: LoginNode
    choices: UserChoices
    build: Build
    run: RunKind
    texts: Mapping[str, str]  # a field that the user has not set has no text, and follows the others
    errors: Mapping[str, str] = field(default_factory=dict)  # why a field's text cannot be read
    saved: bytes | None = None  # the opened script's file, as we last read or wrote it
    set_aside: Mapping[RunKind, UserChoices] = field(default_factory=dict)  # for going back to another kind of run
    displaced: Mapping[str, str] = field(default_factory=dict)  # options that the chosen card pushed aside
    is_soonest: bool = False  # the forecast has chosen the card
    was_wrapped: bool = False  # it was opened as a command for --wrap, and has been given a script

    @classmethod
    def of(cls, reading: ClusterReading, choices: UserChoices, opened: Input | None = None) -> "Draft":
        login_node = login_node_for(reading)
        given, choices = choices, choices if opened else without_wrap(choices, login_node)
        build = build_request(reading, login_node, named(choices), opened)
        saved, was_wrapped = opened.data if opened else None, choices != given
        return cls(
            login_node, choices, build, _run_of(choices), _texts_of(choices), saved=saved, was_wrapped=was_wrapped
        )

    @classmethod
    def of_script(cls, reading: ClusterReading, path: str) -> "Draft":
        given = script_input(path, CommandLine("sbatch", [path]))
        return cls.of(reading, choices_from(given.read_for(reading)), given)

    @property
    def reading(self) -> ClusterReading:
        return self.build.reading

    @property
    def opened(self) -> Input | None:
        """The user's own script, if the request came from one."""
        return self.build.opened

    def runs_the_same_as(self, other: "Draft") -> bool:
        """Whether both have the same command, and ask Slurm for the same."""
        return (self.build.assessment.argv, self.build.request) == (other.build.assessment.argv, other.build.request)

    # Building again

    def rebuilt(
        self,
        choices: UserChoices,
        *,
        opened: Input | None = None,
        reading: ClusterReading | None = None,
        completing: Callable[[Cluster, UserChoices], Built] = complete,
        ask: Ask | None = None,
    ) -> "Draft":
        """The draft with other choices, and their build. With a `reading`, this machine's files are read again too."""
        opened, login_node = opened or self.opened, login_node_for(reading) if reading else self.login_node
        choices = choices if opened else without_wrap(choices, login_node)
        built_from, program = named(choices), choices.request.program
        if choices.script_options and program and self.run == "program" and login_node.script_at(program[0]):
            built_from = replace(choices, script_options=None)  # inside another script its directives would not count
        unsaved = bool(opened and opened.data != self.saved)
        build = build_request(
            reading or self.reading, login_node, built_from, opened, unsaved=unsaved, completing=completing, ask=ask
        )
        return replace(self, login_node=login_node, choices=choices, build=build, is_soonest=False)

    def reloaded(self, reading: ClusterReading) -> "Draft":
        """The same choices on a new reading. A card that the forecast chose stays until the next forecast."""
        try:
            return self._with_same_request(reading) if self.is_soonest else self.rebuilt(self.choices, reading=reading)
        except InputError:  # a script that it names has gone; the last build stands
            return self

    def asked(self, ask: Ask) -> "Draft":
        """The same request, written as the site takes it, with the site's answer. That takes a moment."""
        return self._with_same_request(None, ask)

    def _with_same_request(self, reading: ClusterReading | None, ask: Ask | None = None) -> "Draft":
        request, verdict = wanted = self.build.wanted
        meant = request.edited({"partition": request.get("partition") or verdict.partition or None})

        def completing(now: Cluster, _: UserChoices) -> Built:
            return Built(request, judge(now, meant)) if reading else wanted

        same = self.rebuilt(self.choices, reading=reading, completing=completing, ask=ask)
        return replace(same, is_soonest=self.is_soonest)

    @property
    def awaits_the_site(self) -> bool:
        """Whether the site has a submit plugin, which has not answered this request."""
        verdict, reading = self.build.verdict, self.reading
        is_readable = bool(verdict.resources and not verdict.resources.faults) and not self.errors
        return reading.site_check.can_ask(reading.cluster) and is_readable and verdict.answer is None

    # The fields

    def typed(self, key: str, text: str) -> "Draft":
        """Takes a field's new text. One that cannot be read stays in its field, and the request stays as it was."""
        texts = {**self.texts, key: text}
        errors = {other: message for other, message in self.errors.items() if other != key}
        try:
            choices = FIELDS[key].edit(self.choices, text.strip())
            if (key == "vram" and choices.vram) or (
                key == "model" and not self.choices.workload.model and text.strip()
            ):
                choices = _with_any_gpu(choices)
            if choices.workload.precision != self.choices.workload.precision and key == "model":  # as by `70B int4`
                texts["precision"] = choices.workload.precision or ""
            displaced = {name: value for name, value in self.displaced.items() if name != key}
            return replace(self.rebuilt(choices), texts=texts, errors=errors, displaced=displaced)
        except InputError as error:
            return replace(self, texts=texts, errors={**errors, key: str(error)})

    def _with_texts_updated(self) -> "Draft":
        """Rewrites the fields after a change that came from none. What was typed stays where it still says the same."""
        texts = _texts_of(self.choices)
        for key, text in self.texts.items():
            with contextlib.suppress(InputError):
                if text and key != "gpus" and FIELDS[key].edit(self.choices, text.strip()) == self.choices:
                    texts[key] = text
        return replace(self, texts=texts | {key: self.texts[key] for key in self.errors})

    @property
    def empty_field(self) -> str | None:
        """The first field that this kind of run needs, and that is empty."""
        if self.run in ("program", "sweep") and not self.opened and not self.choices.request.program:
            return "program"
        return "sweeps" if self.run == "sweep" and not self.texts["sweeps"] else None

    def with_workload(self, workload: Workload) -> "Draft":
        return self.rebuilt(replace(self.choices, workload=workload))._with_texts_updated()

    # The card

    @property
    def wants_no_gpu(self) -> bool:
        return asks_for_no_gpu(self.choices.request)

    @property
    def its_node(self) -> str:
        return "a compute node" if self.wants_no_gpu else "a GPU node"

    @property
    def chosen_cards(self) -> list[GpuKind]:
        """The kinds that the user has narrowed the request to; none for whichever is soonest."""
        cluster, resources = self.reading.cluster, self.build.assessment.resources
        if self.wants_no_gpu:
            return []
        if self.choices.kind:
            return [kind for kind in cluster.topology.kinds if kind.key == self.choices.kind]
        asked = asked_gpus(self.choices.request)
        if (asked and (asked.type or asked.name != "gpu")) or (resources.gpu and "constraint" in self.choices.request):
            return kinds_on(cluster, resources, self.build.verdict.capable or eligible_nodes(cluster, resources).nodes)
        return []

    def on_card(self, kind: GpuKind | None) -> "Draft":
        """Moves the request to a card, or to whichever is soonest.

        The options that would keep the job away from that card are put aside, and come back with the next choice.
        """
        choices = _with_any_gpu(self.choices)
        put_aside = {name: value for name, value in self.displaced.items() if name not in self.choices.request}
        whole = replace(choices.request, options={**choices.request.options, **put_aside})
        if kind:
            whole = with_gpu_count(whole, 1) if self.wants_no_gpu else whole
            request = self._able_to_reach(whole, kind)
            choices = choices if CardNeed(choices.vram).is_met_by(kind) else replace(choices, vram=0)
        else:
            request = whole.edited({name: None for name in NARROWING_OPTIONS if name not in choices.request})
        displaced = {name: value for name, value in whole.options.items() if name not in request}
        choices = replace(choices, request=request, kind=kind.key if kind else None)
        return replace(self.rebuilt(choices), displaced=displaced)._with_texts_updated()

    def _able_to_reach(self, request: Request, kind: GpuKind) -> Request:
        """The request without a partition, features or node lists that rule this card out."""
        cluster, topology = self.reading.cluster, self.reading.cluster.topology
        resources = parse_resources(self.login_node.node_files(request).listed, cluster.config.release)
        partitions = (request.get("partition") or "").split(",")
        if any(partitions) and not any(topology.in_partition.get(name, 0) & kind.nodes for name in partitions):
            request = request.edited({"partition": None})
        listed = topology.named(resources.nodelist) or topology.everything
        if not eligible_nodes(cluster, resources).nodes & listed & kind.nodes:
            request = request.edited(dict.fromkeys(NARROWING_OPTIONS))
        return request

    # What it runs. Going from one kind of run to another and back loses nothing.

    @property
    def possible_runs(self) -> tuple[RunKind, ...]:
        """The kinds of run that can be chosen now. An opened script is submitted, or lends its options to a shell."""
        return ("shell", "program") if self.opened else self.offered_runs

    @property
    def offered_runs(self) -> tuple[RunKind, ...]:
        return tuple(run for run in RUN_KINDS if not self.reading.cluster.site.disables(run))

    def with_run(self, run: RunKind, workspace: Workspace) -> "Draft":
        if run == self.run or run not in self.possible_runs:
            return self
        set_aside = {**self.set_aside, self.run: self.choices}
        if self.run == "sweep":  # the two share their program and its surroundings
            set_aside["program"] = self.choices
        program, options = (self.choices.request.program, None) if self.opened else _resumed(run, set_aside, workspace)
        request = replace(self.choices.request, program=program, tool="salloc" if run == "shell" else "sbatch")
        return self._running(run, replace(self.choices, request=request, script_options=options), set_aside)

    def with_other_tool(self) -> "Draft":
        """Runs the same program with salloc in place of sbatch, or the reverse. Its script comes back as it was."""
        is_batch = self.choices.request.tool == "sbatch"
        request = replace(self.choices.request, tool="salloc" if is_batch else "sbatch")
        options = None if is_batch or not request.program else self.set_aside.get("program", FRESH).script_options
        choices = replace(self.choices, request=request, script_options=options)
        return self._running(_run_of(choices), choices, {**self.set_aside, self.run: self.choices})

    def _running(self, run: RunKind, choices: UserChoices, set_aside: Mapping[RunKind, UserChoices]) -> "Draft":
        errors = {key: why for key, why in self.errors.items() if key != "program" and key not in SCRIPT_OPTIONS}
        return replace(self, run=run, errors=errors, set_aside=set_aside).rebuilt(choices)._with_texts_updated()

    def with_script_options(self, options: ScriptOptions | None) -> "Draft":
        """Makes it a batch job, with a script that gputui generates from these options unless the user opened one."""
        options = None if self.opened else options or ScriptOptions()
        choices = replace(self.choices, request=replace(self.choices.request, tool="sbatch"), script_options=options)
        run = self.run if self.run == "sweep" and not (options and options.is_session) else _run_of(choices)
        return replace(self, run=run).rebuilt(choices)._with_texts_updated()

    # Fixes, and the opened script

    @property
    def is_refused_as_written(self) -> bool:
        """Whether sbatch would refuse the script's text, whatever it asks for."""
        return any(finding.refused for finding in self.build.assessment.source.findings)

    def fixed(self, fix: Fix) -> "Draft":
        """Applies a fix. A script that sbatch would refuse is repaired first, in memory."""
        if fix.choices and (before := self.build.assessment.with_model):
            request = self.choices.request.edited(fix.choices.request.changes_from(before.request))
            return self.rebuilt(replace(self.choices, request=request, kind=fix.choices.kind))._with_texts_updated()
        repaired_script = self._repaired_script() if self.is_refused_as_written else None
        revived = self._revived_by(repaired_script) if repaired_script else {}
        wanted = fix.request.edited({name: value for name, value in revived.items() if name not in fix.request})
        changes = wanted.changes_from(self.build.request)
        moves = "constraint" in changes or "exclude" in changes or _gres(wanted) != _gres(self.build.request)
        choices = replace(self.choices, request=self.choices.request.edited(changes))
        choices = replace(choices, kind=None) if moves else choices
        draft = replace(self, displaced={}).rebuilt(choices, opened=repaired_script)
        if draft.build.request.options != wanted.options:
            # The fields that follow others have moved too, and the fix was judged without that.
            no_gpu = {name: value for name, value in choices.request.options.items() if name in GPU_OPTIONS}
            request = replace(choices.request, options={**wanted.options, **(no_gpu if self.wants_no_gpu else {})})
            draft = draft.rebuilt(replace(choices, request=request, kind=None))
        if fix.runs:
            options = draft.choices.script_options or ScriptOptions()
            return draft.with_script_options(options._replace(checkpoint=True, runs=fix.runs))
        return draft._with_texts_updated()

    def _repaired_script(self) -> Input:
        if not self.opened:
            raise InputError(f"`gputui check --fix {self.build.request.program[0]}` mends the script")
        _require_batch_script(self.opened)
        script = repaired(self.opened, self.reading)
        if script == self.opened:
            raise InputError("No repair is certain here; F7 opens the script in your editor.")
        return script

    def _revived_by(self, repaired_script: Input) -> dict[str, str]:
        """The directives that count only after the repairs. A request without them would delete their lines."""
        assert self.opened
        before, after = (script.read_for(self.reading).request for script in (self.opened, repaired_script))
        return {name: value for name, value in after.options.items() if name not in before}

    @property
    def has_unsaved_script(self) -> bool:
        """Whether the opened script was repaired or ported in memory, and not yet saved."""
        return bool(self.opened and self.opened.data != self.saved)

    def with_script_text(self, data: bytes) -> "Draft":
        """Replaces the opened script's text, in memory."""
        assert self.opened
        opened = self.opened._replace(data=data)
        choices = choices_from(opened.read_for(self.reading))
        return replace(self.rebuilt(choices, opened=opened), texts=_texts_of(choices), errors={}, displaced={})

    def with_script_saved(self) -> "Draft":
        """Writes the script. A file that someone else has changed since we last read or wrote it is left alone."""
        from gputui.flow.launch import save_script

        if not self.opened:
            save_script(self.build)
            return self
        _require_batch_script(self.opened)
        path, script = self.build.script_name, self.build.script
        if os.path.lexists(path) and files.read_bytes(path, LARGEST, "a batch script") not in (self.saved, script):
            raise InputError(f"{path} exists, and differs from what gputui last saw of it; reopen it")
        files.write_in_place(path, script)
        opened = self.opened._replace(data=script)
        return replace(self, saved=script).rebuilt(self.choices, opened=opened, reading=self.reading)


def _require_batch_script(opened: Input) -> None:
    if reason := why_left_alone(opened):
        raise InputError(f"{reason}. To run a program: gputui -- PROGRAM")


def _run_of(choices: UserChoices) -> RunKind:
    options, request = choices.script_options, choices.request
    if options and options.sweeps:
        return "sweep"
    if options and options.jupyter:
        return "notebook"
    if options and options.editor:
        return "editor"
    return "program" if request.tool == "sbatch" or (request.program and not choices.as_written) else "shell"


def _resumed(
    run: RunKind, set_aside: Mapping[RunKind, UserChoices], workspace: Workspace
) -> tuple[tuple[str, ...], ScriptOptions | None]:
    """The program and the script's options that this kind of run last had, or else those that it starts with."""
    if run == "shell":
        return (), None
    if run in ("notebook", "editor") and (earlier := set_aside.get(run)):
        return earlier.request.program, earlier.script_options
    if run == "notebook":
        return (), notebook_options(workspace)
    if run == "editor":
        return (), program_options(workspace)._replace(editor=True)
    earlier, swept = set_aside.get("program", FRESH), set_aside.get("sweep", FRESH).script_options
    options = earlier.script_options or program_options(workspace)
    return earlier.request.program, options._replace(sweeps=swept.sweeps if swept and run == "sweep" else ())


def _texts_of(choices: UserChoices) -> dict[str, str]:
    """The text of each field. It is empty where the choices leave the field to the builder."""
    plain = UserChoices(Request({}))
    shown = {key: field.shown(choices, choices.request) for key, field in FIELDS.items()}
    return {key: "" if text == FIELDS[key].shown(plain, plain.request) else text for key, text in shown.items()}


def _with_any_gpu(choices: UserChoices) -> UserChoices:
    given = with_gpu(choices.request, "gpu", None) if gpu_item(choices.request) else choices.request
    return replace(choices, request=given, kind=None)


def _gres(request: Request) -> tuple[str, str | None] | None:
    gpus = asked_gpus(request)
    return (gpus.name, gpus.type) if gpus else None
