"""Starts a job that the user has confirmed, with sbatch, salloc or srun, and remembers it."""

import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from gputui.flow import shells
from gputui.flow.build import Build
from gputui.flow.inputs import Input, script_input
from gputui.flow.load import ClusterReading
from gputui.flow.shells import ShellExit, ShellStep, Tell
from gputui.flow.submissions import choices_of, submission_of
from gputui.host import files, process, submitted
from gputui.host.job_files import code_run_by
from gputui.jobs.retry import Retry
from gputui.jobs.script_reads import variables_to_record
from gputui.jobs.submission import hash_of, read_directives
from gputui.lint.directives import log_folders
from gputui.lint.site_rules import features_of
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError, SlurmError
from gputui.model.job_record import JobRecord, SubmittedJob
from gputui.model.request import Request
from gputui.report import kept
from gputui.slurm import submit
from gputui.slurm.allocation import allocation_of
from gputui.slurm.queries import user_name
from gputui.syntax.options import GPU_OPTIONS, Dialect
from gputui.syntax.source import CommandLine

_COPY_SECONDS = 120


def launch_interactive(build: Build, tell: Tell) -> ShellExit:
    """Runs a build's salloc or srun on this terminal. With `--keep`, it then opens a shell in the new job."""
    argv, began = build.assessment.argv, time.time()
    tell(shlex.join(argv))
    result = process.hand_over(list(argv), shells.outside_any_job(), overhear=True)
    granted = re.search(r"Granted job allocation (\d+)", result.err)
    if not build.keeps or not (granted or result.ok):
        return shells.exit_of(result)
    cluster, named = build.reading.cluster, build.reading.origin.cluster
    name, earlier = build.request.get("job-name") or "", {job.id for job in cluster.my_jobs}
    job_id = granted[1] if granted else submit.find_job(name, began, named, earlier)  # under --quiet
    if not job_id:
        tell("salloc did not name a job; `gputui jobs` shows whether there is one")
        return ShellExit(SlurmError.status)
    submitted.remember(SubmittedJob(cluster.config.name, job_id, began, argv, os.getcwd(), name, kept=True))
    if result.was_signalled or not result.ok:
        tell(kept.stays(job_id, named))
        return ShellExit(result.status)
    return _enter_kept_job(job_id, named, tell)


def _enter_kept_job(job_id: str, cluster: str | None, tell: Tell) -> ShellExit:
    try:
        step = ShellStep(job_id, cluster, allocation_of(job_id, cluster), (), kept=True, has_terminal=os.isatty(0))
    except SlurmError as error:
        raise SlurmError(f"{error}. {kept.stays(job_id, cluster)}") from None
    return ShellExit(shells.enter(step, tell).status)  # no refusal, which would invite a second request


def make_log_folders(request: Request, within: str = "") -> list[str]:
    """Makes the missing log folders, and returns them. Before 23.02 a job without its folder dies without a word."""
    folders = dict.fromkeys(log_folders(request, user_name()).values())
    missing = [folder for folder in folders if "%" not in folder and not os.path.isdir(os.path.join(within, folder))]
    for folder in missing:
        files.make_folder(os.path.join(within, folder))
    return missing


def save_script(build: Build) -> str:
    """Saves a generated script. It replaces no file, since an earlier job may be run again from that."""
    if not files.holds(build.script_name, build.script):
        files.write_new(build.script_name, build.script)
    return build.script_name


def submit_batch(build: Build, known: Set[str]) -> submit.SbatchAnswer:
    """Submits a build, after saving its script. `known` are the jobs submitted since the cluster was read."""
    choices = build.choices if build.choices.script_options and not build.opened else None
    if choices:
        save_script(build)
    return submit_line(build.assessment.argv, os.getcwd(), build.reading, known, choices=choices)


def submit_line(
    argv: Sequence[str],
    folder: str,
    reading: ClusterReading,
    known: Set[str] = frozenset(),
    variables: Mapping[str, str | None] | None = None,
    choices: UserChoices | None = None,
) -> submit.SbatchAnswer:
    """Runs an sbatch line in that folder, once. `variables` are set, or unset where they are None."""
    if not os.path.isdir(folder):
        raise InputError(f"the folder {folder} is gone, so nothing was submitted")
    environment = {name: value for name, value in {**os.environ, **(variables or {})}.items() if value is not None}
    job, request = _record_of(argv, folder, reading, environment)
    make_log_folders(request, folder)
    earlier = {*known, *(job.id.without_task for job in reading.cluster.my_jobs)}
    began = time.time()
    submission = submit.submit(list(argv), job.name, reading.origin.cluster, earlier, folder, environment)
    if submission.job_id:
        submitted.remember(replace(job, job_id=submission.job_id, time=began), choices)
    return submission


def submit_again(
    again: Retry, reading: ClusterReading, known: Set[str], job: JobRecord | None = None
) -> submit.SbatchAnswer:
    """Submits a retry of that job, after copying any log that it would overwrite."""
    for argv in again.copying:
        if not (copied := process.run(argv, _COPY_SECONDS, folder=again.folder)).ok:
            raise InputError(f"the earlier log could not be kept, so nothing was submitted: {copied.complaint}")
    choices = _choices_for(again, job, reading) if job else None
    return submit_line(again.argv, again.folder, reading, known, again.variables, choices)


def submit_each_again(
    retries: Sequence[Retry], reading: ClusterReading, known: Set[str], job: JobRecord
) -> submit.SbatchAnswer:
    """Submits an array's retries in turn, until one fails. The answer is the first's, and its words tell the rest."""
    first = submit_again(retries[0], reading, known, job)
    ids, trouble = [first.job_id], ""
    for retry in retries[1:] if first.job_id else ():
        try:
            answer = submit_again(retry, reading, {*known, *ids}, job)
        except (InputError, SlurmError) as error:
            answer = submit.SbatchAnswer("", str(error))
        if not answer.job_id:
            tasks = f"tasks {retry.request.get('array')}"
            trouble = f"Stopped at {tasks}, which {'may not have been' if answer.uncertain else 'were not'} submitted"
            trouble += f": {answer.words}"
            break
        ids.append(answer.job_id)
    also = f"Also submitted: job {', '.join(ids[1:])}." if ids[1:] else ""
    return first._replace(words=" ".join(filter(None, (also, trouble, first.words))))


def _choices_for(again: Retry, job: JobRecord, reading: ClusterReading) -> UserChoices | None:
    """The choices that the job was built from, with the retry's changes. None once its script has been edited."""
    choices = choices_of(reading, job)
    if not choices or submission_of(reading, job).edit:
        return None
    request = choices.request.edited({name: value or None for name, value in again.changes.items()})
    changes_card = again.changes.keys() & {*GPU_OPTIONS, "constraint", "partition"}
    return replace(choices, request=request, kind=None if changes_card else choices.kind)


def _record_of(
    argv: Sequence[str], folder: str, reading: ClusterReading, environment: dict[str, str]
) -> tuple[SubmittedJob, Request]:
    """The record for a retry, and the request that the line, its script and the environment make together."""
    given = Input("command line", CommandLine("sbatch", list(argv[1:]), environment))
    request, script = given.read_for(reading, environment=False).request, None
    if request.program:
        script = os.path.join(folder, request.program[0].removeprefix("./"))
        given = script_input(script, given.line)
        request = given.read_for(reading, environment=False).request
    text = given.data.decode(errors="replace") if given.data else request.get("wrap") or ""
    code = code_run_by(text, request.program[1:], (os.path.join(folder, request.get("chdir") or ""), folder))
    name, config = request.get("job-name") or os.path.basename(script or "wrap"), reading.cluster.config
    job = SubmittedJob(config.name, "", 0, tuple(argv), folder, name, script, *_log_patterns(request, folder))
    if given.data:
        directives = read_directives(given.data, given.name, Dialect(config.version))
        job = replace(job, script_hash=hash_of(given.data), directives=directives.options)
    features, variables = features_of(text), variables_to_record(code, environment)
    return replace(job, variables=variables, notebook="notebook" in features, editor="editor" in features), request


def _log_patterns(request: Request, folder: str) -> tuple[str, str | None]:
    """The absolute patterns of the output's path, and of the errors' if they go elsewhere."""
    start = os.path.join(folder, request.get("chdir") or "").replace("%", "%%")
    output = request.get("output") or ("slurm-%A_%a.out" if "array" in request else "slurm-%j.out")
    error = request.get("error")
    return os.path.join(start, output), os.path.join(start, error) if error else None
