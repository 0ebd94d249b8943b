"""The same experiment again: its script, arguments, folder, variables and tasks, and what is in doubt about them."""

import glob
import os
import shlex
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.flow.job_code import PYTHON_ENVIRONMENT, JobCode, code_run_by
from gputui.flow.submissions import Submitted
from gputui.jobs import retry, script_edits, script_reads
from gputui.jobs.next_request import NextRequest
from gputui.jobs.retry import Retry
from gputui.jobs.rows import JobRow, tasks_of
from gputui.model.findings import Message, Said
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.syntax.tasks import array_of, tasks_in

_MOST_LOGS_COPIED = 8


class Repetition(NamedTuple):
    retry: Retry | None = None
    no_retry: Message | None = None
    notes: tuple[Message, ...] = ()


def repetition(cluster: Cluster, row: JobRow, submitted: Submitted, usage: Usage, wanted: NextRequest) -> Repetition:
    if submitted.unknown:
        return Repetition(no_retry=submitted.unknown)
    if row.phase == "queued" and not row.is_array:
        return Repetition(no_retry=Said("waits-for-next-run", run=row.focus.run))
    code = _code_of(submitted, row)
    edited = _edited_options(cluster, submitted, usage)
    tasks = _tasks_to_repeat(row, submitted, code, edited)
    if isinstance(tasks, Message):
        return Repetition(no_retry=tasks)
    doubts = [*_doubts(row, submitted, code, edited), *tasks.doubts]
    if tasks.is_another_array and "array" in submitted.directives:
        edited.add("array")
    submitted = submitted._replace(typed=submitted.typed.edited(dict.fromkeys(edited)))
    changes = retry.changes_for(cluster, submitted.request, submitted.directives, usage, wanted)
    theirs = script_edits.left_to_the_user(edited)
    changes = {name: value for name, value in changes.items() if name not in theirs}
    if tasks.some:
        changes["array"] = array_of(tasks.some, submitted.request.get("array"))
    logs = retry.logs_of_its_own(submitted.request.edited(changes))
    notes = [*tasks.notes, *([Said("earlier-log-stays")] if logs else ())]
    overwritten = _logs_overwritten(row, submitted, code, tasks.some)
    copies = tuple((path, f"-{row.focus.number}".join(os.path.splitext(path))) for path in overwritten)
    if len(copies) > _MOST_LOGS_COPIED:
        copies = ()
        doubts.append(Said("script-overwrites-log", names=overwritten))
    elif copies:
        notes.append(Said("logs-are-copied", names=tuple(copy for _, copy in copies)))
    again = retry.retry_of(submitted.folder, submitted.typed, submitted.directives, changes | logs)
    again = again._replace(variables=_variables_to_set(submitted), copies=copies, doubts=tuple(doubts))
    return Repetition(again, notes=tuple(notes))


def _code_of(submitted: Submitted, row: JobRow) -> JobCode:
    return code_run_by(submitted.script, submitted.typed.program[1:], (row.focus.folder, submitted.folder))


def _edited_options(cluster: Cluster, submitted: Submitted, usage: Usage) -> set[str]:
    if submitted.edit and submitted.edit.earlier is None:
        return script_edits.unlike_the_job(cluster, submitted.typed, submitted.directives, usage)
    return _changed_directives(submitted)


def _changed_directives(submitted: Submitted) -> set[str]:
    earlier = submitted.edit.earlier if submitted.edit else None
    return script_edits.changed_directives(submitted.directives, earlier or submitted.directives)


def _doubts(row: JobRow, submitted: Submitted, code: JobCode, edited: set[str]) -> Iterator[Message]:
    if edit := submitted.edit:
        standing = tuple(f"--{name}={value}" for name, value in submitted.directives.options.items() if name in edited)
        yield Said("script-edited", script=submitted.typed.program[0], is_certain=edit.is_certain, standing=standing)
    script = os.path.normpath(os.path.join(submitted.folder, *submitted.typed.program[:1]))
    for path in code.shell_files:
        if path != script and _changed_after(path, row.focus.started):
            yield Said("settings-edited", name=os.path.basename(path))
    yield from submitted.doubts
    yield from _variables_in_doubt(submitted, code)


def _changed_after(path: str, moment: float | None) -> bool:
    return moment is not None and os.path.exists(path) and os.path.getmtime(path) > moment + 1


def _logs_overwritten(row: JobRow, submitted: Submitted, code: JobCode, tasks: Set[int]) -> tuple[str, ...]:
    """Those that the job wrote, as seen from where it was submitted."""
    known = {name: value for name, value in {**os.environ, **(submitted.variables or {})}.items() if value is not None}
    known |= {"SLURM_SUBMIT_DIR": submitted.folder, "SLURM_JOB_NAME": row.name}
    numbers = sorted(tasks) if 0 < len(tasks) <= _MOST_LOGS_COPIED else ["*"]
    patterns = {
        os.path.join(glob.escape(row.focus.folder), os.path.expanduser(name))
        for task in numbers
        for name in script_reads.logs_written_afresh(code.shell, known | {"SLURM_ARRAY_TASK_ID": str(task)})
        if not name.startswith("*/")
    }
    began = min((job.started for job in row.records if job.started), default=None)
    paths = {os.path.normpath(path) for pattern in patterns for path in glob.glob(pattern)}
    own = (path for path in paths if os.path.isfile(path) and began and _changed_after(path, began - 2))
    return tuple(sorted(path.removeprefix(os.path.join(submitted.folder, "")) for path in own))


class _Tasks(NamedTuple):
    some: Set[int] = frozenset()  # or else all
    is_another_array: bool = False
    doubts: tuple[Message, ...] = ()
    notes: tuple[Message, ...] = ()


def _tasks_to_repeat(row: JobRow, submitted: Submitted, code: JobCode, edited: set[str]) -> _Tasks | Message:
    """All that have neither gone well nor may still. A task that was cancelled while it waited may leave no record."""
    if not row.focus.in_array and not row.is_array:
        return _Tasks()
    written, wanted = tasks_in(submitted.request.get("array")), tasks_of(row.records)
    is_another_array = _is_another_array(row, submitted, code)
    if row.is_array:
        known = set() if is_another_array or row.may_lack_tasks else written
        if row.unlisted_rest and not known and not is_another_array:
            return Said("tasks-not-kept")
        fine = (job for job in row.records if job.phase != "ended" or (job.state == "COMPLETED" and not job.failed))
        wanted = (wanted | known) - tasks_of(fine)
        if not wanted and row.phase != "ended":
            return Said("array-still-runs")
    if is_another_array:
        renumbered = Said("tasks-may-be-renumbered", tasks=array_of(wanted))
        return _Tasks(is_another_array=True, doubts=(renumbered,) if wanted else ())
    is_all = not wanted or wanted == written
    if not is_all and script_reads.counts_its_tasks(code.whole):
        return _Tasks(doubts=(Said("job-counts-its-tasks", tasks=array_of(wanted)),))
    doubts = tuple(_doubts_on_tasks(row, submitted, code, wanted))
    if is_all:  # of the line, which may have picked some of the script's
        return _Tasks(written if "array" in edited and "array" in submitted.typed else frozenset(), doubts=doubts)
    is_out_of_sight = "SLURM_ARRAY_TASK_ID" not in code.whole
    notes = (Said("task-count-differs", tasks=len(wanted)),) if is_out_of_sight else ()
    return _Tasks(wanted, doubts=doubts, notes=notes)


def _is_another_array(row: JobRow, submitted: Submitted, code: JobCode) -> bool:
    if not (edit := submitted.edit):
        return False
    written, has_list = tasks_in(submitted.directives.get("array")), script_reads.lists_its_tasks(code.shell)
    if edit.earlier is not None:
        return written != tasks_in(edit.earlier.get("array")) or bool(edit.of_commands and has_list)
    if "array" in submitted.typed or not row.is_array:
        return False
    recorded = tasks_of(row.records)
    return not recorded <= written or (edit.is_certain and has_list and recorded != written and not row.unlisted_rest)


def _doubts_on_tasks(row: JobRow, submitted: Submitted, code: JobCode, wanted: Set[int]) -> Iterator[Message]:
    if submitted.edit and submitted.edit.of_commands is None and script_reads.lists_its_tasks(code.shell):
        yield Said("task-list-edited", name=submitted.typed.program[0])
    ended = max(job.ended or 0 for job in row.records)  # a file that changed before may be a result, and no list
    for name in dict.fromkeys(script_reads.lists_of_tasks(code.shell)):
        if _changed_after(os.path.join(row.focus.folder, name), ended):
            yield Said("task-list-edited", name=name)
    dependency = submitted.request.get("dependency") or ""
    if "aftercorr" in dependency and not wanted <= tasks_of(job for job in row.records if job.nodes):
        yield Said("dependency-dropped", dependency=dependency)
    if row.may_lack_tasks:
        yield Said("earlier-tasks-unknown")


def _variables_to_set(submitted: Submitted) -> dict[str, str | None]:
    """As they were. SBATCH_* variables have become options, so one that is set now would be a new wish."""
    if submitted.variables is None:
        return {}
    then = submitted.variables
    new = {name: None for name in os.environ if name.startswith("SBATCH_") and then.get(name) != os.environ[name]}
    return new | {
        name: value
        for name, value in then.items()
        if (value != os.environ.get(name) or (value is not None and not script_reads.is_of_a_library(name)))
        and not (name.startswith("SBATCH_") or name in PYTHON_ENVIRONMENT or script_reads.is_secret(name))
    }


def _variables_in_doubt(submitted: Submitted, code: JobCode) -> Iterator[Message]:
    exported = (submitted.request.get("export") or "ALL").split(",")
    passes_all = "ALL" in map(str.upper, exported)
    then = submitted.variables or {}
    names = code.variables_read - script_reads.variables_set(code.shell)
    names -= {item.partition("=")[0] for item in exported if "=" in item}
    names = {name for name in names if passes_all or name in exported}
    secrets = set(filter(script_reads.is_secret, (*names, *then)))
    if submitted.variables is None and (unknown := names - secrets.intersection(os.environ)):
        yield Said("variables-unknown", names=tuple(sorted(unknown)))
    if missing := tuple(sorted(name for name in secrets if then.get(name) is not None and name not in os.environ)):
        yield Said("secrets-not-kept", names=missing)
    if passes_all and not script_reads.chooses_its_python(code.shell):
        for name in PYTHON_ENVIRONMENT:
            if name in then and then[name] != os.environ.get(name):
                yield Said("python-environment-differs", then=then[name] or "", now=os.environ.get(name, ""))
                return


class Loaded(NamedTuple):
    request: Request
    doubts: tuple[Message, ...] = ()


def launchable_from_here(row: JobRow, submitted: Submitted, again: Retry | None = None) -> Loaded:
    """For the builder, which submits from the present folder. The job must still run in its own."""
    code = _code_of(submitted, row)
    request, doubts = (again.request, again.doubts) if again else _as_it_was(row, submitted, code)
    if overwritten := _logs_overwritten(row, submitted, code, frozenset()):
        doubts = (*doubts, Said("script-overwrites-log", names=overwritten))
    alone = Request(request.edited(dict.fromkeys(("wrap", "array", "output", "error"))).options)
    if not _is_here(submitted.folder):
        if "SLURM_SUBMIT_DIR" in code.whole:
            return Loaded(alone, (Said("needs-its-folder", folder=submitted.folder),))
        request = request.edited({"chdir": row.focus.folder})
        if request.program:
            request = replace(request, program=_from(submitted.folder, request.program))
    differing = {
        name: value
        for name, value in _variables_to_set(submitted).items()
        if os.environ.get(name) != value and not name.startswith("SBATCH_")  # which the builder shows
    }
    if not differing:
        return Loaded(request, doubts)
    if "export" in request or not all(value and "," not in value for value in differing.values()):
        return Loaded(alone, (Said("needs-its-variables", line=shlex.join(retry.env_words(differing))),))
    exported = ("ALL", *(f"{name}={value}" for name, value in differing.items()))
    return Loaded(request.edited({"export": ",".join(exported)}), doubts)


def _as_it_was(row: JobRow, submitted: Submitted, code: JobCode) -> Loaded:
    edited = _changed_directives(submitted)
    doubts = tuple(_doubts(row, submitted, code, edited))
    request = submitted._replace(typed=submitted.typed.edited(dict.fromkeys(edited))).request
    if all(job.nodes for job in row.records):
        request = request.edited(retry.without_dependency(request, submitted.directives))
    return Loaded(request.edited(retry.logs_of_its_own(request)), doubts)


def _from(folder: str, program: Sequence[str]) -> tuple[str, ...]:
    return (os.path.normpath(os.path.join(folder, program[0])), *program[1:])


def _is_here(folder: str) -> bool:
    try:
        return os.path.samefile(folder, ".")
    except OSError:
        return False
