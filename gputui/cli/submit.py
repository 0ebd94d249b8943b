"""gputui submit: what Enter does on the screen for a batch job. Only the job's id, or the JSON, goes to stdout."""

import shlex
import sys
from collections.abc import Sequence

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.build import build_with_log_folders, json_of, show_remarks
from gputui.cli.choices import choices_of
from gputui.cli.reading import load_cluster
from gputui.flow.build import Build, named, without_wrap
from gputui.flow.inputs import login_node_for
from gputui.flow.jobs import job_row
from gputui.flow.launch import submit_batch
from gputui.host.python_envs import read_workspace
from gputui.jobs.rows import JobRow
from gputui.model.codes import Code
from gputui.model.errors import InputError, SlurmError
from gputui.model.findings import Finding
from gputui.model.format import ended
from gputui.model.job import JobId
from gputui.report import job_rows
from gputui.report.as_json import Json
from gputui.slurm.dry_run import read_answer

_NOT_FOR_SUBMIT = {  # with these, sbatch prints no id at once
    "wait": "`gputui watch JOBID` waits for the job, and gives its status",
    "test-only": "`gputui build` and `gputui check` tell what would happen",
    "quiet": "it prints only the job's id on stdout anyway",
}


def run(args: CliArgs) -> int:
    build, wants_json = _build(args), "--json" in args.flags
    findings = build.findings()
    # All that may fail comes before the job exists, so that no caller submits it twice.
    told = json_of(build, findings) | {"job_id": None, "log": None} if wants_json else {}
    if not wants_json:
        show_remarks(build, findings)
    told |= _hold_back(build, findings) if build.fails_with(findings) else _submit(build, prints_id=not wants_json)
    if wants_json:
        output.show_json(told)
    return int(not told.get("job_id"))


def _build(args: CliArgs) -> Build:
    reading = load_cluster(args)
    choices, opened = choices_of(args._replace(flags={**args.flags, "--sbatch": [""]}), reading, scripts=True)
    for name, instead in _NOT_FOR_SUBMIT.items():
        if name in choices.request:
            raise InputError(f"submit does not take --{name}; {instead}")
    if choices.request.tool != "sbatch" or not (choices.request.program or choices.is_interactive):
        raise InputError("submit needs a batch script, or a program after --, as in: gputui submit -- python train.py")
    choices = choices if opened else without_wrap(choices, login_node_for(reading))
    build = build_with_log_folders(reading, named(choices), opened, only_printed=False)
    if opened and build.needs_saving and not build.assessment.fails:
        raise InputError(f"{opened.name} itself has to change for this; `gputui {shlex.quote(opened.name)}` shows how")
    return build


def _hold_back(build: Build, findings: Sequence[Finding]) -> Json:
    """Gives the keys that change. The summary of a request that Slurm itself would start must name its error."""
    output.tell("gputui: nothing was submitted")
    error = None if build.assessment.verdict.outcome == "never" else build.first_error(findings)
    return {"summary": f"Not submitted: {ended(str(error.message))}"} if error else {}


def _submit(build: Build, *, prints_id: bool) -> Json:
    """Runs sbatch, and gives the keys that its answer changes."""
    output.tell(shlex.join(build.assessment.argv))
    job_id, words, is_uncertain = submit_batch(build, set())
    if is_uncertain:
        raise SlurmError(f"{words}. The job may exist all the same: look at `gputui jobs` before you submit again")
    if not job_id:
        return _refused(words)
    if words:
        output.tell(words)
    if prints_id:
        output.show(job_id)
    row = _row_of(build, job_id)
    _tell_what_follows(build, job_id, row)
    return {"job_id": job_id, "log": row.log if row else None}


def _refused(slurms_words: str) -> Json:
    if not read_answer(slurms_words, succeeded=False):
        raise SlurmError(f"nothing was submitted: {slurms_words}")
    told = f"Slurm refused it: {slurms_words}"
    output.tell(f"gputui: {told}")
    findings = [Finding(Code.SITE_REFUSES, told).as_json()]
    return {"verdict": "never", "summary": told, "wait": None, "fixes": [], "findings": findings}


def _row_of(build: Build, job_id: str) -> JobRow | None:
    sys.stdout.flush()  # the id, before Slurm is asked again
    try:
        return job_row(build.reading, JobId(job_id), counts_tasks=False)
    except (InputError, SlurmError):
        return None


def _tell_what_follows(build: Build, job_id: str, row: JobRow | None) -> None:
    options = build.choices.script_options
    environment = f", in the environment {read_workspace().name_of(options)}" if options and options.environment else ""
    output.tell(f"Submitted batch job {job_id}{environment}. `gputui watch {job_id}` follows it.")
    for line in job_rows.access_lines(row) if row else ():
        output.tell(line)
