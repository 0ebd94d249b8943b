"""The same experiment again: its script, arguments, folder, variables and tasks, and what is in doubt about them."""

import os
import shlex
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.jobs import retry_options, script_reads
from gputui.jobs.next_request import NextRequest
from gputui.jobs.retry_options import Changes, logs_of_its_own, without_dependency
from gputui.jobs.rows import EARLIER_TASKS_UNKNOWN, JobRow, tasks_of
from gputui.jobs.script_reads import PYTHON_ENVIRONMENT, JobCode, is_of_a_library, is_secret
from gputui.jobs.submission import JobFiles, PastSubmission, Variables
from gputui.model import format
from gputui.model.job import array_of, tasks_in
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.syntax.arguments import option_words, spell

_ONLY_THAT_TIME = ("begin", "deadline", "hold", "wait", "parsable", "quiet")
_MOST_LOGS_COPIED = 8


@dataclass(frozen=True)
class PastJob:
    """A job that is to run again, and the surroundings in which it would be submitted today."""

    row: JobRow
    submission: PastSubmission
    environment: Mapping[str, str]
    files: JobFiles

    @cached_property
    def code(self) -> JobCode:
        folders = (self.row.focus.folder, self.submission.folder)
        return self.files.code_run_by(self.submission.script, self.submission.typed.program[1:], folders)

    def changed_after(self, path: str, moment: float | None) -> bool:
        """Whether a file was written after a moment of Slurm's, which drops the fraction of a second."""
        return moment is not None and self.files.modified_at(path) > moment + 1


class Retry(NamedTuple):
    """The command that submits a job again."""

    argv: list[str]
    folder: str
    changes: Mapping[str, str]  # the options that differ from last time
    request: Request  # with the script's directives
    log_folder: str = ""  # one that is missing
    variables: Mapping[str, str | None] = {}  # None unsets one
    copies: tuple[tuple[str, str], ...] = ()  # of logs that the script itself would overwrite
    doubts: tuple[str, ...] = ()  # that it is the same experiment
    notes: tuple[str, ...] = ()

    @property
    def changed_words(self) -> list[str]:
        return [spell(name, value) for name, value in self.changes.items()]

    @property
    def line(self) -> list[str]:
        """The call of sbatch, with its variables."""
        return [*_env_words(self.variables), *self.argv]

    @property
    def copying(self) -> list[list[str]]:
        """The commands that save the logs first."""
        return [["cp", "-p", "--backup=numbered", "--", *pair] for pair in self.copies]

    @property
    def command(self) -> str:
        """All of it, for a shell in any folder."""
        making = [["mkdir", "-p", self.log_folder]] if self.log_folder else []
        return " && ".join(map(shlex.join, (["cd", self.folder], *making, *self.copying, self.line)))


def plan_retry(
    cluster: Cluster, past: PastJob, usage: Usage, wanted: NextRequest, only: Set[int] = frozenset()
) -> Retry | str:
    """The command that repeats the job, or `only` some of its `separable_tasks`, or else why there is none."""
    row, submission = past.row, past.submission
    if submission.unknown:
        return submission.unknown
    if row.phase == "queued" and not row.is_array:
        return f"it was requeued, and waits for run {row.focus.run}"
    edited = retry_options.edited_options(cluster, submission, usage)
    tasks = _of_the_same_array(past, only, edited) if only else _tasks_to_repeat(past, edited)
    if isinstance(tasks, str):
        return tasks
    doubts = (*_doubts(past, edited), *tasks.doubts)

    if tasks.is_another_array and "array" in submission.directives:
        edited.add("array")
    submission = submission.with_typed(dict.fromkeys(edited))
    theirs = retry_options.left_to_the_user(edited)
    wished = retry_options.changes_for(cluster, submission, usage, wanted)
    changes = {name: value for name, value in wished.items() if name not in theirs}
    if tasks.some:
        changes["array"] = array_of(tasks.some, submission.request.get("array"))
    notes = tasks.notes
    if new_logs := logs_of_its_own(submission.request.edited(changes)):
        notes += ("the new log has a name of its own, so that the earlier one stays",)

    retry = retry_with(submission, changes | new_logs)
    retry = retry._replace(variables=_variables_to_set(past), doubts=doubts, notes=notes)
    return _with_logs_copied(retry, _logs_overwritten(past, tasks.some), row.focus.number)


def retry_with(submission: PastSubmission, changes: Changes) -> Retry:
    """The submission's line with these changes. A directive cannot be taken back, so it is given an empty value."""
    before, directives = submission.request, submission.directives
    line = submission.typed.edited(dict.fromkeys(_ONLY_THAT_TIME)).edited(without_dependency(before, directives))
    differing = {name: value for name, value in changes.items() if value != before.get(name)}
    edits = {name: "" if value is None and name in directives else value for name, value in differing.items()}
    line = line.edited(edits)
    return Retry(
        argv=["sbatch", *option_words(line), *line.program],
        folder=submission.folder,
        changes={name: value for name, value in edits.items() if value is not None},
        request=Request(directives.options | line.options, line.program).edited(differing),
    )


def _doubts(past: PastJob, edited: Set[str]) -> Iterator[str]:
    """Why the job may not do what it did before."""
    submission = past.submission
    if submission.edit:
        yield _script_edited(submission, edited, is_certain=submission.edit.is_certain)
    script = os.path.normpath(os.path.join(submission.folder, *submission.typed.program[:1]))
    for path in past.code.shell_files:
        if path != script and past.changed_after(path, past.row.focus.started):
            yield f"{os.path.basename(path)}, which the script reads, has changed since the job was submitted"
    yield from submission.doubts
    yield from _doubts_on_variables(past)


def _script_edited(submission: PastSubmission, edited: Set[str], *, is_certain: bool) -> str:
    told = f"{submission.typed.program[0]} {'has' if is_certain else 'may have'} changed since the job was submitted"
    standing = [f"--{name}={value}" for name, value in submission.directives.options.items() if name in edited]
    return f"{told}; its {format.listed(standing)} {'stands' if len(standing) == 1 else 'stand'}" if standing else told


# Logs that the script itself writes


def _logs_overwritten(past: PastJob, tasks: Set[int] = frozenset()) -> list[str]:
    """The logs of the job, or of these tasks, that another run would overwrite. Relative to where it was submitted."""
    row, submission = past.row, past.submission
    began = min((job.started for job in row.records if job.started), default=None)
    if not began:
        return []
    variables = {**past.environment, **(submission.variables or {})}
    known = {name: value for name, value in variables.items() if value is not None}
    known |= {"SLURM_SUBMIT_DIR": submission.folder, "SLURM_JOB_NAME": row.name}
    numbers = sorted(tasks) if 0 < len(tasks) <= _MOST_LOGS_COPIED else ["*"]
    patterns = {
        pattern
        for task in numbers
        for pattern in script_reads.logs_written_afresh(past.code.shell, known | {"SLURM_ARRAY_TASK_ID": str(task)})
        if not pattern.startswith("*/")
    }
    paths = {path for pattern in patterns for path in past.files.files_matching(row.focus.folder, pattern)}
    own = (path for path in paths if past.changed_after(path, began - 2))
    return sorted(path.removeprefix(os.path.join(submission.folder, "")) for path in own)


def _with_logs_copied(retry: Retry, logs: list[str], job_number: str) -> Retry:
    """Has each of these logs copied first or, where they are too many, warns of them."""
    if not logs:
        return retry
    if len(logs) > _MOST_LOGS_COPIED:
        return retry._replace(doubts=(*retry.doubts, _overwrites(logs)))
    copies = {path: f"-{job_number}".join(os.path.splitext(path)) for path in logs}
    note = f"the script writes its log afresh, so that is first copied to {format.listed(copies.values())}"
    return retry._replace(copies=tuple(copies.items()), notes=(*retry.notes, note))


def _overwrites(logs: list[str]) -> str:
    return f"the script itself writes {format.listed(logs, most=3)} afresh: copy that first, if you need it"


# An array's tasks


class _Tasks(NamedTuple):
    some: Set[int] = frozenset()  # or else all
    is_another_array: bool = False
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def separable_tasks(past: PastJob) -> Set[int]:
    """The tasks of an array that are left to do, if any part of them can run without the others."""
    if not past.row.is_array or past.submission.unknown or past.code.counts_its_tasks:
        return frozenset()
    tasks = _tasks_to_repeat(past, frozenset())
    if isinstance(tasks, str) or tasks.is_another_array:
        return frozenset()
    return tasks.some or tasks_in(past.submission.request.get("array"))


def _tasks_to_repeat(past: PastJob, edited: Set[str]) -> _Tasks | str:
    """The tasks that have neither gone well nor may still, or else why no retry is possible."""
    row, submission = past.row, past.submission
    if not row.focus.in_array and not row.is_array:
        return _Tasks()
    is_another_array = _is_another_array(past)
    # A task that was cancelled while it waited may have left no record, and only --array tells of it.
    written = set() if is_another_array or row.may_lack_tasks else tasks_in(submission.request.get("array"))
    if row.unlisted_rest and not written and not is_another_array:
        return "Slurm has not kept which of the array's tasks never started"
    left = _tasks_left(row, written)
    if row.is_array and not left and row.phase != "ended":
        return "the array is still running, and no task has failed"
    if not is_another_array:
        return _of_the_same_array(past, left, edited)
    renumbered = (
        "this runs the whole array, since a task's number may now mean other work; "
        f"--array={array_of(left)} was left to do"
    )
    return _Tasks(is_another_array=True, doubts=(renumbered,) if left else ())


def _tasks_left(row: JobRow, written: Set[int]) -> set[int]:
    """What is left to do of an array. A task that was named by itself is repeated however it ended."""
    if not row.is_array:
        return tasks_of(row.records)
    fine = (job for job in row.records if job.phase != "ended" or (job.state == "COMPLETED" and not job.failed))
    return tasks_of(row.records).union(written) - tasks_of(fine)


def _of_the_same_array(past: PastJob, left: Set[int], edited: Set[str]) -> _Tasks:
    submission = past.submission
    written = tasks_in(submission.request.get("array"))
    if not left or left == written:
        # The line may have picked some of the script's tasks, and an edit of that directive takes it off the line.
        is_dropped = "array" in edited and "array" in submission.typed
        return _Tasks(written if is_dropped else frozenset(), doubts=tuple(_doubts_on_tasks(past, left)))
    if past.code.counts_its_tasks:
        counts_them = (
            "this runs all its tasks again: the job counts them, "
            f"so --array={array_of(left)} alone would give them other work"
        )
        return _Tasks(doubts=(counts_them,))
    tasks = _Tasks(left, doubts=tuple(_doubts_on_tasks(past, left)))
    if past.code.mentions("SLURM_ARRAY_TASK_ID"):
        return tasks
    out_of_sight = (
        f"SLURM_ARRAY_TASK_COUNT will be {len(left)}: if the program shares out its work by that, run the whole array"
    )
    return tasks._replace(notes=(out_of_sight,))


def _is_another_array(past: PastJob) -> bool:
    """Whether an edit to the script may have given the tasks' numbers other meanings."""
    row, submission = past.row, past.submission
    if not (edit := submission.edit):
        return False
    written, has_list = tasks_in(submission.directives.get("array")), script_reads.lists_its_tasks(past.code.shell)
    if edit.earlier is not None:
        return written != tasks_in(edit.earlier.get("array")) or bool(edit.of_commands and has_list)
    if "array" in submission.typed or not row.is_array:
        return False
    recorded = tasks_of(row.records)
    return not recorded <= written or (edit.is_certain and has_list and recorded != written and not row.unlisted_rest)


def _doubts_on_tasks(past: PastJob, tasks: Set[int]) -> Iterator[str]:
    row, submission = past.row, past.submission
    for name in _changed_task_lists(past):
        yield f"if the list in {name} has changed, a task's number now means other work"
    dependency = submission.request.get("dependency") or ""
    if "aftercorr" in dependency and not tasks <= tasks_of(job for job in row.records if job.nodes):
        yield f"this drops --dependency={dependency}, which may not have been met for the tasks that never ran"
    if row.may_lack_tasks:
        yield EARLIER_TASKS_UNKNOWN


def _changed_task_lists(past: PastJob) -> Iterator[str]:
    """The files from which a task picks its work, if they have changed since the end. Before, they may be results."""
    edit, shell = past.submission.edit, past.code.shell
    if edit and edit.of_commands is None and script_reads.lists_its_tasks(shell):
        yield past.submission.typed.program[0]
    for name in dict.fromkeys(script_reads.lists_of_tasks(shell)):
        if past.changed_after(os.path.join(past.row.focus.folder, name), past.row.last_end):
            yield name


# Variables


def _variables_to_set(past: PastJob) -> dict[str, str | None]:
    """The variables as they were. SBATCH_* ones have become options, so one that is set now would be a new wish."""
    then, now = past.submission.variables, past.environment
    if then is None:
        return {}
    variables: dict[str, str | None] = {
        name: None for name in now if name.startswith("SBATCH_") and then.get(name) != now[name]
    }
    for name, value in then.items():
        if name.startswith("SBATCH_") or name in PYTHON_ENVIRONMENT or is_secret(name):
            continue
        if value != now.get(name) or (value is not None and not is_of_a_library(name)):
            variables[name] = value
    return variables


def _doubts_on_variables(past: PastJob) -> Iterator[str]:
    then, now = past.submission.variables, past.environment
    exported = (past.submission.request.get("export") or "ALL").split(",")
    passes_all = "ALL" in map(str.upper, exported)
    if then is None:
        needed = past.code.variables_read - script_reads.variables_set(past.code.shell)
        needed -= {item.partition("=")[0] for item in exported if "=" in item}
        passed = needed if passes_all else needed.intersection(exported)
        if unknown := [f"${name}" for name in sorted(passed) if not (is_secret(name) and name in now)]:
            shown = format.listed(unknown, most=5)
            yield f"the job reads {shown}, and Slurm does not keep variables: if you set one for it, set it again"
        return
    if secrets := [name for name in sorted(then) if is_secret(name) and then[name] is not None and name not in now]:
        yield f"it had {format.listed(secrets)}, which gputui does not store: set that again"
    if passes_all and not script_reads.chooses_its_python(past.code.shell):
        yield from _doubt_on_python(then, now)


def _doubt_on_python(then: Variables, now: Mapping[str, str]) -> Iterator[str]:
    if name := next((name for name in PYTHON_ENVIRONMENT if name in then and then[name] != now.get(name)), None):
        was = f"in the Python environment {then[name]}" if then[name] else "with no Python environment active"
        yield f"it was submitted {was}, and now {now.get(name) or 'none'} is active"


def _env_words(variables: Variables) -> list[str]:
    unset = [word for name, value in variables.items() if value is None for word in ("-u", name)]
    words = [*unset, *(f"{name}={value}" for name, value in variables.items() if value is not None)]
    return ["env", *words] if words else []


# The same job in the builder


class LoadedRequest(NamedTuple):
    """An earlier job's request, as the builder is to open it."""

    request: Request
    doubts: tuple[str, ...] = ()


def for_the_builder(past: PastJob, retry: Retry | None = None) -> LoadedRequest:
    """The job as it was, or as `retry` has it, such that it runs in its own folder when submitted from this one.

    Where that cannot be done, or its variables cannot be passed, the request comes without its program.
    """
    request, doubts = (retry.request, retry.doubts) if retry else _as_it_was(past)
    if overwritten := _logs_overwritten(past):
        doubts = (*doubts, _overwrites(overwritten))
    alone = Request(request.edited(dict.fromkeys(("wrap", "array", "output", "error"))).options)
    folder = past.submission.folder
    if not past.files.is_present_folder(folder):
        if past.code.mentions("SLURM_SUBMIT_DIR"):
            why = f"it works from where it is submitted: start gputui in {folder} for that"
            return LoadedRequest(alone, (f"its program is left out, since {why}",))
        request = request.edited({"chdir": past.row.focus.folder})
        if request.program:
            script = os.path.normpath(os.path.join(folder, request.program[0]))
            request = replace(request, program=(script, *request.program[1:]))
    differing = {
        name: value
        for name, value in _variables_to_set(past).items()
        if past.environment.get(name) != value and not name.startswith("SBATCH_")  # which the builder shows
    }
    if not differing:
        return LoadedRequest(request, doubts)
    if "export" in request or not all(value and "," not in value for value in differing.values()):
        why = f"it ran with other variables: start gputui with `{shlex.join(_env_words(differing))}` for that"
        return LoadedRequest(alone, (f"its program is left out, since {why}",))
    exported = ("ALL", *(f"{name}={value}" for name, value in differing.items()))
    return LoadedRequest(request.edited({"export": ",".join(exported)}), doubts)


def _as_it_was(past: PastJob) -> LoadedRequest:
    edited = retry_options.changed_directives(past.submission)
    request = past.submission.with_typed(dict.fromkeys(edited)).request
    if all(job.nodes for job in past.row.records):
        request = request.edited(without_dependency(request, past.submission.directives))
    return LoadedRequest(request.edited(logs_of_its_own(request)), tuple(_doubts(past, edited)))
