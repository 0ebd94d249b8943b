"""gputui build: the builder without the screen."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from functools import partial

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.choices import choices_of
from gputui.cli.reading import load_cluster
from gputui.cli.verdicts import show_assessment
from gputui.flow.build import Build, build_request
from gputui.flow.inputs import login_node_for
from gputui.flow.launch import make_log_folders
from gputui.flow.load import ClusterReading
from gputui.host import presets
from gputui.model.choices import UserChoices
from gputui.model.findings import Finding
from gputui.report import as_json, kept, model_need
from gputui.suggest.sooner import soonest


def run(args: CliArgs) -> int:
    preset = presets.preset_path(args.value("--save-preset")) if "--save-preset" in args.flags else None
    reading = load_cluster(args)
    choices, _ = choices_of(args, reading, scripts=False)
    build = _build_with_log_folders(reading, choices)
    of_the_script = list(build.script_option_findings())
    fails = build.assessment.fails or any(finding.severity == "error" for finding in of_the_script)
    if preset and fails:
        output.tell(f"gputui: the preset {args.value('--save-preset')} was not saved, since the request fails")
    elif preset:
        presets.save(preset, choices)
    if "--json" in args.flags:
        script = {"script": os.fsdecode(build.script)} if choices.script_options else {}
        output.show_json(
            as_json.of_assessment(build.assessment, of_the_script) | model_need.as_json(build.need) | script
        )
    else:
        if build.need.model:
            output.tell(model_need.explanation(build.need.model) + "\n")
        _show(build, of_the_script)
    return int(fails)


def _build_with_log_folders(reading: ClusterReading, choices: UserChoices) -> Build:
    """Builds the request, and makes the log folders that the printed line will need."""
    ask = reading.site_check.asker()
    completing = partial(soonest, forecast=reading.waits_for)
    build_on = partial(build_request, reading, choices=choices, only_printed=True, completing=completing, ask=ask)
    build = build_on(login_node_for(reading))
    if choices.script_options:
        _ = build.script  # a script that cannot be written is an error before any folder is made
    if build.request.tool != "sbatch" or not reading.origin.is_live or build.assessment.verdict.outcome == "never":
        return build
    made = make_log_folders(build.request)
    for folder in made:
        output.tell(f"gputui: made the log folder {folder}")
    return build_on(login_node_for(reading)) if made else build  # so that they are no longer reported missing


def _show(build: Build, of_the_script: list[Finding]) -> None:
    """Prints the command or the script on stdout, and all that there is to say of it on stderr."""
    assessment = build.assessment
    told = {cause.code for cause in assessment.verdict.causes}
    findings = (*assessment.findings, *of_the_script)
    output.findings((finding for finding in findings if finding.code not in told), sys.stderr)
    show_assessment(assessment, sys.stderr)
    for hint in _hints(build):
        output.tell(f"gputui: {hint}")
    if assessment.verdict.outcome == "never":  # `eval "$(gputui build …)"` must not submit it
        return
    if build.keeps:
        output.tell("\n".join((kept.AFTER_A_PRINTED_LINE, *kept.TERMS)))
    output.show_exact(os.fsdecode(build.script) if build.choices.script_options else shlex.join(assessment.argv) + "\n")


def _hints(build: Build) -> Iterator[str]:
    program = build.request.program
    if build.request.tool == "sbatch" and not program and not build.choices.script_options:
        yield "sbatch needs your script after this line, or give the program after --"
    if "-c" not in program and any(re.search(r"\$\{?SLURM_", word) for word in program):
        yield "arguments arrive as typed; for Slurm's variables to expand, write -- bash -c '...'"
