"""gputui build: the builder without the screen."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import partial

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.choices import choices_of
from gputui.cli.reading import load_cluster
from gputui.cli.verdicts import show_assessment
from gputui.flow.build import Build, build_request
from gputui.flow.inputs import Input, login_node_for
from gputui.flow.launch import make_log_folders
from gputui.flow.load import ClusterReading
from gputui.host import presets
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.report import as_json, kept, model_need
from gputui.suggest.resuming import SAVES_ON_SIGNAL
from gputui.suggest.sooner import soonest


def run(args: CliArgs) -> int:
    preset = presets.preset_path(args.value("--save-preset")) if "--save-preset" in args.flags else None
    reading = load_cluster(args)
    choices, _ = choices_of(args, reading, scripts=False)
    build = build_with_log_folders(reading, choices, None, only_printed=True)
    findings = build.findings()
    fails = build.fails_with(findings)
    if preset and fails:
        output.tell(f"gputui: the preset {args.value('--save-preset')} was not saved, since the request fails")
    elif preset:
        presets.save(preset, choices)
    if "--json" in args.flags:
        output.show_json(json_of(build, findings))
        return int(fails)
    show_remarks(build, findings)
    if build.assessment.verdict.outcome != "never" and not build.forbidden:  # or `eval` would submit it
        _show_command(build)
    return int(fails)


def build_with_log_folders(
    reading: ClusterReading, choices: UserChoices, opened: Input | None, *, only_printed: bool
) -> Build:
    """Builds the request, and makes the log folders that its line will need."""
    ask, completing = reading.site_check.asker(), partial(soonest, forecast=reading.waits_for)

    def build_now() -> Build:
        login_node = login_node_for(reading)
        return build_request(
            reading, login_node, choices, opened, only_printed=only_printed, completing=completing, ask=ask
        )

    build = build_now()
    if choices.script_options:
        _ = build.script  # a script that cannot be written is an error before any folder is made
    if build.request.tool != "sbatch" or not reading.origin.is_live or build.assessment.verdict.outcome == "never":
        return build
    made = make_log_folders(build.request)
    for folder in made:
        output.tell(f"gputui: made the log folder {folder}")
    return build_now() if made else build  # so that they are no longer reported missing


def json_of(build: Build, findings: Sequence[Finding]) -> as_json.Json:
    script = {"script": os.fsdecode(build.script)} if build.choices.script_options else {}
    return as_json.of_assessment(build.assessment, findings) | model_need.as_json(build.need) | script


def show_remarks(build: Build, findings: Sequence[Finding]) -> None:
    """Prints on stderr all that there is to say of the request."""
    if build.need.model:
        output.tell(model_need.explanation(build.need.model) + "\n")
    told = {cause.code for cause in build.assessment.verdict.causes}
    name = build.opened.name if build.opened else ""
    output.findings((finding for finding in findings if finding.code not in told), sys.stderr, name)
    if build.choices.script_options and any(finding.code == Code.UNHEARD_SIGNAL for finding in findings):
        output.tell("\n".join(f"  {line}" for line in SAVES_ON_SIGNAL))
    show_assessment(build.assessment, sys.stderr)
    for hint in _hints(build):
        output.tell(f"gputui: {hint}")


def _show_command(build: Build) -> None:
    if build.keeps:
        output.tell("\n".join((kept.AFTER_A_PRINTED_LINE, *kept.TERMS)))
    line = shlex.join(build.assessment.argv) + "\n"
    output.show_exact(os.fsdecode(build.script) if build.choices.script_options else line)


def _hints(build: Build) -> Iterator[str]:
    program = build.request.program
    if build.request.tool == "sbatch" and not program and not build.choices.script_options:
        yield "sbatch needs your script after this line, or give the program after --"
    if "-c" not in program and any(re.search(r"\$\{?SLURM_", word) for word in program):
        yield "arguments arrive as typed; for Slurm's variables to expand, write -- bash -c '...'"
