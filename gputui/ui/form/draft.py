"""The request while it is being edited: the choices, the texts as typed, and the build that follows from them.

A draft never changes. Each edit gives a new one, or raises InputError and leaves the old one standing.
"""

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from gputui.cluster.state import Cluster
from gputui.flow.assess import assess
from gputui.flow.build import Build, choices_from
from gputui.flow.inputs import Input, script_input
from gputui.flow.launch import save_script
from gputui.flow.load import ClusterReading
from gputui.flow.machine import Machine
from gputui.flow.repair import repaired, why_left_alone
from gputui.gpus.kinds import GpuKind
from gputui.host import files
from gputui.model.choices import ScriptOptions, UserChoices
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.suggest.defaults import Built, complete
from gputui.suggest.fixes import Fix
from gputui.suggest.gpu_choice import gpu_item, with_gpu
from gputui.suggest.spelling.trials import Ask
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import LARGEST
from gputui.syntax.source import Line
from gputui.ui.form.fields import FIELDS, asked_gpus
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on

Run = Literal["shell", "notebook", "program", "sweep"]
Completing = Callable[[Cluster, UserChoices], Built]
_SOURCE_FILE = re.compile(r"([\w./-]*/)?\w[\w.-]*\.(py|sh|R|jl)", re.ASCII)
_NARROWING = ("constraint", "nodelist", "exclude")
FRESH = UserChoices(Request({}, tool="salloc"))


@dataclass(frozen=True, eq=False)
class Draft:
    machine: Machine
    choices: UserChoices
    build: Build
    run: Run
    texts: Mapping[str, str]  # a field that the user has not set has no text, and follows the others
    errors: Mapping[str, str] = field(default_factory=dict)
    saved: bytes | None = None  # the opened script's file, as we last read or wrote it
    set_aside: Mapping[Run, UserChoices] = field(default_factory=dict)  # for going back to another kind of run
    displaced: Mapping[str, str] = field(default_factory=dict)  # options that the chosen card pushed aside
    is_soonest: bool = False  # the forecast has chosen the card

    @classmethod
    def of(cls, reading: ClusterReading, choices: UserChoices, opened: Input | None = None) -> "Draft":
        machine = Machine(reading)
        build = Build(reading, machine, _named(choices), opened)
        return cls(machine, choices, build, run_of(choices), _texts_of(choices), saved=opened.data if opened else None)

    @classmethod
    def of_script(cls, reading: ClusterReading, path: str) -> "Draft":
        given = script_input(path, Line("sbatch", [path]))
        return cls.of(reading, choices_from(given.read_for(reading)), given)

    @property
    def reading(self) -> ClusterReading:
        return self.build.reading

    @property
    def opened(self) -> Input | None:
        return self.build.opened

    def becoming(
        self,
        choices: UserChoices,
        *,
        opened: Input | None = None,
        reading: ClusterReading | None = None,
        completing: Completing = complete,
        ask: Ask | None = None,
    ) -> "Draft":
        """With a `reading`, this machine's files are read again too."""
        opened, machine = opened or self.opened, Machine(reading) if reading else self.machine
        built_from, program = _named(choices), choices.request.program
        if choices.script_options and program and self.run == "program" and machine.script_at(program[0]):
            built_from = replace(choices, script_options=None)  # inside another script its directives would not count
        unsaved = bool(opened and opened.data != self.saved)
        build = Build(
            reading or self.reading, machine, built_from, opened, unsaved=unsaved, completing=completing, ask=ask
        )
        return replace(self, machine=machine, choices=choices, build=build, is_soonest=False)

    def reloaded(self, reading: ClusterReading) -> "Draft":
        """A card that the forecast chose stays until the next forecast."""
        try:
            return self._as_it_is(reading) if self.is_soonest else self.becoming(self.choices, reading=reading)
        except InputError:  # a script that it names has gone; the last build stands
            return self

    def asked(self, ask: Ask) -> "Draft":
        """Written as the site takes it, with its answer. That takes a moment."""
        return self._as_it_is(None, ask)

    def _as_it_is(self, reading: ClusterReading | None, ask: Ask | None = None) -> "Draft":
        request, verdict = wanted = self.build.wanted
        meant = request.edited({"partition": request.get("partition") or verdict.partition or None})

        def completing(now: Cluster, _: UserChoices) -> Built:
            return Built(request, judge(now, meant)) if reading else wanted

        same = self.becoming(self.choices, reading=reading, completing=completing, ask=ask)
        return replace(same, is_soonest=self.is_soonest)

    @property
    def awaits_the_site(self) -> bool:
        """Whether it has a submit plugin, which has not answered this request."""
        verdict, reading = self.build.verdict, self.reading
        is_readable = bool(verdict.resources and not verdict.resources.faults) and not self.errors
        return reading.site_check.can_ask(reading.cluster) and is_readable and verdict.answer is None

    def typed(self, key: str, text: str) -> "Draft":
        """A text that cannot be read stays in its field, and the request stays as it was."""
        texts = {**self.texts, key: text}
        errors = {other: message for other, message in self.errors.items() if other != key}
        try:
            choices = FIELDS[key].edit(self.choices, text.strip())
            if key in ("vram", "model"):
                other = "model" if key == "vram" else "vram"
                texts[other] = ""
                errors.pop(other, None)
                choices = _with_any_gpu(choices) if choices.vram else choices
            displaced = {name: value for name, value in self.displaced.items() if name != key}
            return replace(self.becoming(choices), texts=texts, errors=errors, displaced=displaced)
        except InputError as error:
            return replace(self, texts=texts, errors={**errors, key: str(error)})

    def on_card(self, kind: GpuKind | None) -> "Draft":
        """Another GPU brings its partition. What would keep the job away from it is put aside, for the next choice."""
        cluster, choices = self.reading.cluster, _with_any_gpu(self.choices)
        wanted = request = replace(choices.request, options={**choices.request.options, **self._displaced()})
        if kind:
            topology, resources = (
                cluster.topology,
                parse_resources(self.machine.node_files(request).listed, cluster.config.release),
            )
            partitions = (request.get("partition") or "").split(",")
            if any(partitions) and not any(topology.in_partition.get(name, 0) & kind.nodes for name in partitions):
                request = request.edited({"partition": None})
            listed = topology.named(resources.nodelist) or topology.everything
            if not eligible_nodes(cluster, resources).nodes & listed & kind.nodes:
                request = request.edited(dict.fromkeys(_NARROWING))
            if not kind.has_vram_for(choices):
                choices = replace(choices, vram=0, model_vram=0)
        else:
            request = request.edited({name: None for name in _NARROWING if name not in choices.request})
        displaced = {name: value for name, value in wanted.options.items() if name not in request}
        choices = replace(choices, request=request, kind=kind.key if kind else None)
        return replace(self.becoming(choices), displaced=displaced).retexted()

    def _displaced(self) -> dict[str, str]:
        return {name: value for name, value in self.displaced.items() if name not in self.choices.request}

    def retexted(self) -> "Draft":
        """After a change that came from no field. What was typed stays wherever it still says the same."""
        texts = _texts_of(self.choices)
        for key, text in self.texts.items():
            with contextlib.suppress(InputError):
                if text and key != "gpus" and FIELDS[key].edit(self.choices, text.strip()) == self.choices:
                    texts[key] = text
        return replace(self, texts=texts | {key: self.texts[key] for key in self.errors})

    @property
    def chosen(self) -> list[GpuKind]:
        """The kinds that the user has narrowed the request to; none for whichever is soonest."""
        cluster, resources = self.reading.cluster, self.build.assessment.resources
        if self.choices.kind:
            return [kind for kind in cluster.topology.kinds if kind.key == self.choices.kind]
        asked = asked_gpus(self.choices.request)
        if (asked and (asked.type or asked.name != "gpu")) or (resources.gpu and "constraint" in self.choices.request):
            return kinds_on(cluster, resources, self.build.verdict.capable or eligible_nodes(cluster, resources).nodes)
        return []

    def fixed(self, fix: Fix) -> "Draft":
        opened = (
            self._mended_script() if any(found.refused for found in self.build.assessment.source.findings) else None
        )
        revived = self._revived_by(opened) if opened else {}
        wanted = fix.request.edited({name: value for name, value in revived.items() if name not in fix.request})
        changes = wanted.changes_from(self.build.request)
        moves = "constraint" in changes or "exclude" in changes or _gres(wanted) != _gres(self.build.request)
        kind = None if moves else self.choices.kind
        choices = replace(self.choices, request=self.choices.request.edited(changes), kind=kind)
        draft = replace(self, displaced={}).becoming(choices, opened=opened)
        if draft.build.request.options != wanted.options:
            # What follows has moved too, and the fix was judged without that.
            request = replace(choices.request, options=wanted.options)
            draft = draft.becoming(replace(choices, request=request, kind=None))
        return draft.retexted()

    def _revived_by(self, mended: Input) -> dict[str, str]:
        """The directives that count only after the repairs. A request without them would delete their lines."""
        assert self.opened
        before, after = (script.read_for(self.reading).request for script in (self.opened, mended))
        return {name: value for name, value in after.options.items() if name not in before}

    @property
    def has_unsaved_script(self) -> bool:
        """The opened script was mended or ported, in memory."""
        return bool(self.opened and self.opened.data != self.saved)

    def _mended_script(self) -> Input:
        """In memory; saving is the user's step."""
        if not self.opened:
            raise InputError(f"`gputui check --fix {self.build.request.program[0]}` mends the script")
        self.require_batch_script()
        mended = repaired(self.opened, self.reading)
        if mended == self.opened:
            raise InputError("No repair is certain here; F7 opens the script in your editor.")
        return mended

    def with_script_text(self, data: bytes) -> "Draft":
        """The opened script, rewritten in memory."""
        assert self.opened
        opened = self.opened._replace(data=data)
        choices = choices_from(opened.read_for(self.reading))
        return replace(self.becoming(choices, opened=opened), texts=_texts_of(choices), errors={}, displaced={})

    def require_batch_script(self) -> None:
        if self.opened and (reason := why_left_alone(self.opened)):
            raise InputError(f"{reason}. To run a program: gputui -- PROGRAM")

    def with_script_options(self, options: ScriptOptions | None) -> "Draft":
        """Also turns the request into one for a generated script, unless it has the user's own."""
        options = None if self.opened else options or ScriptOptions()
        choices = replace(self.choices, request=replace(self.choices.request, tool="sbatch"), script_options=options)
        run = self.run if self.run == "sweep" and not (options and options.jupyter) else run_of(choices)
        return replace(self, run=run).becoming(choices).retexted()

    def as_preset(self) -> UserChoices:
        return replace(self.choices, as_written=False)

    def findings(self) -> tuple[Finding, ...]:
        """Of an opened script, as it would be saved. It may read files."""
        if not self.opened or self.build.request.tool != "sbatch":
            return (*self.build.assessment.findings, *self.build.script_option_findings())
        source = self.opened._replace(data=self.build.script).read_for(self.reading)
        answered = self.build.verdict if self.build.verdict.answer else None
        return assess(source, self.reading.cluster, self.machine.environment_for(source), judged=answered).findings

    def with_script_saved(self) -> "Draft":
        """A file that differs from what we last read from it or wrote to it is someone's work, and stays."""
        if not self.opened:
            save_script(self.build)
            return self
        self.require_batch_script()
        path, script = self.build.script_name, self.build.script
        if os.path.lexists(path) and files.read_bytes(path, LARGEST, "a batch script") not in (self.saved, script):
            raise InputError(f"{path} exists, and differs from what gputui last saw of it; reopen it")
        files.write_in_place(path, script)
        opened = self.opened._replace(data=script)
        return replace(self, saved=script).becoming(self.choices, opened=opened, reading=self.reading)


def run_of(choices: UserChoices) -> Run:
    options, request = choices.script_options, choices.request
    if options and options.sweeps:
        return "sweep"
    if options and options.jupyter:
        return "notebook"
    return "program" if request.tool == "sbatch" or (request.program and not choices.as_written) else "shell"


def _named(choices: UserChoices) -> UserChoices:
    """After what it runs, unless the user has named it, so that the Jobs tab tells one job from another."""
    request, options = choices.request, choices.script_options
    if not options or "job-name" in request:
        return choices
    sources = (Path(word).stem for word in request.program if _SOURCE_FILE.fullmatch(word))
    name = next(sources, "notebook" if options.jupyter else None)
    return replace(choices, request=request.edited({"job-name": name}))


def _texts_of(choices: UserChoices) -> dict[str, str]:
    plain = UserChoices(Request({}))
    shown = {key: field.shown(choices, choices.request) for key, field in FIELDS.items()}
    return {key: "" if text == FIELDS[key].shown(plain, plain.request) else text for key, text in shown.items()}


def _with_any_gpu(choices: UserChoices) -> UserChoices:
    given = with_gpu(choices.request, "gpu", None) if gpu_item(choices.request) else choices.request
    return replace(choices, request=given, kind=None)


def _gres(request: Request) -> tuple[str, str | None] | None:
    gpus = asked_gpus(request)
    return (gpus.name, gpus.type) if gpus else None
