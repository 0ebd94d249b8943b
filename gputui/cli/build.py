"""gputui build: the builder without the screen."""

import os
import re
import shlex
import sys

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.choices import choices_of, need_of
from gputui.flow.build import Build
from gputui.flow.inputs import login_node_for
from gputui.flow.kept import kept_notice
from gputui.flow.launch import make_log_folders
from gputui.flow.load import load
from gputui.host import presets
from gputui.report import as_json, kept
from gputui.report.vram import arithmetic
from gputui.suggest.sooner import soonest


def run(args: CliArgs) -> int:
    preset = presets.preset_path(args.value("--save-preset")) if "--save-preset" in args.flags else None
    reading = load(args.origin, args.batch)
    choices, _ = choices_of(args, reading, scripts=False)
    if notice := kept_notice(reading):
        output.tell(notice)
    ask = reading.site_check.asker()
    build = Build(reading, login_node_for(reading), choices, only_printed=True, completing=soonest, ask=ask)
    script = os.fsdecode(build.script) if choices.script_options else None
    hopeless = build.assessment.verdict.outcome == "never"
    if build.request.tool == "sbatch" and args.origin.is_live and not hopeless:
        made = make_log_folders(build.request)
        for folder in made:
            output.tell(f"gputui: made the log folder {folder}")
        if made:  # they are no longer missing
            build = Build(reading, login_node_for(reading), choices, only_printed=True, completing=soonest, ask=ask)
    assessment, of_the_script = build.assessment, list(build.script_option_findings())
    fails = assessment.fails or any(finding.severity == "error" for finding in of_the_script)
    if preset and fails:
        output.tell(f"gputui: the preset {args.value('--save-preset')} was not saved, since the request fails")
    elif preset:
        presets.save(preset, choices)
    if need := need_of(args):
        output.tell("\n".join(arithmetic(need)))

    if "--json" in args.flags:
        output.show_json(as_json.of_assessment(assessment, of_the_script) | ({"script": script} if script else {}))
        return int(fails)
    told = {cause.code for cause in assessment.verdict.causes}
    findings = (*assessment.findings, *of_the_script)
    output.findings((finding for finding in findings if finding.code not in told), sys.stderr)
    output.assessed(assessment, sys.stderr)
    if build.request.tool == "sbatch" and not build.request.program and not script:
        output.tell("gputui: sbatch needs your script after this line, or give the program after --")
    if "-c" not in build.request.program and any(re.search(r"\$\{?SLURM_", word) for word in build.request.program):
        output.tell("gputui: arguments arrive as typed; for Slurm's variables to expand, write -- bash -c '...'")
    if build.keeps and not hopeless:
        output.tell("\n".join((kept.AFTER_A_PRINTED_LINE, *kept.TERMS)))
    if not hopeless:  # or `eval "$(gputui build …)"` would submit it
        output.show_exact(script or shlex.join(assessment.argv) + "\n")
    return int(fails)
