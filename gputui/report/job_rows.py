"""The words and the JSON for a job's row, and for why it died."""

from gputui.jobs.logs.diagnosis import Diagnosis
from gputui.jobs.logs.troubles.slurm import CANCELLED
from gputui.jobs.rows import JobRow, ServerAddress
from gputui.model import format
from gputui.model.format import span
from gputui.model.job_record import FORGOTTEN, JobRecord
from gputui.model.reasons import reason_of
from gputui.report.ssh import ALIAS
from gputui.scripts.editor import IDLE_MINUTES
from gputui.syntax import hostlist

PASTE_ONCE = "1. Once, paste this into ~/.ssh/config on your own computer:"
OPEN_IN_EDITOR = f"2. Open the ssh host `{ALIAS}` in VS Code, Cursor, Zed or PyCharm."
ENDS_UNUSED = f"It ends by itself after {IDLE_MINUTES} min with no connection and no program of yours."
_TASK_STATES = {"OUT_OF_MEMORY": "out of memory", "TIMEOUT": "timed out", "COMPLETED": "done"}
_LONGEST_EVIDENCE = 300
_USUAL_HIGH_EXIT_CODES = (132, *range(134, 144), 152, 153, 254, 255)  # those of signals, and exit(-1)


def state_of(row: JobRow) -> str:
    """Slurm's state of a job, or the counts of an array's tasks."""
    if not row.is_array:
        return row.state
    rest = row.unlisted_rest
    counts = {state: f"{tasks:,}" for state, tasks in row.counts.items()}
    if rest:
        counts.pop(rest.state, None)
        counts[rest.state] = "the rest" if counts else "all"
    told = ", ".join(f"{tasks} {_TASK_STATES.get(state, state.lower())}" for state, tasks in counts.items())
    return f"{told}; earlier tasks are unknown" if row.may_lack_tasks else told


def values_in_words(row: JobRow) -> str:
    """Such as "lr=0.1 seed=2", for a sweep's task."""
    return " ".join(f"{name}={value}" for name, value in (row.values or {}).items())


def end_of(job: JobRecord) -> str:
    """The state that it ended in, with the exit code or the signal of a failure."""
    if job.state != "FAILED" or not (job.exit_code or job.signal):
        return job.state
    if job.exit_code_may_be_cut and job.exit_code + 128 in _USUAL_HIGH_EXIT_CODES:
        return f"FAILED (exit code {job.exit_code} or {job.exit_code + 128})"
    return f"FAILED (exit code {job.exit_code})" if job.exit_code else f"FAILED (signal {job.signal})"


def detail_of(row: JobRow) -> str:
    """What matters most of a job in a few words: its wait, its time left or its end, and which run it is in."""
    job, told = row.focus, _PROGRESS[row.phase](row)
    if not job.restarts or (row.is_array and row.phase == "ended"):
        return told
    runs = f"requeued {format.count(job.restarts, 'time')}" if row.phase == "ended" else f"run {job.run}"
    runs += f" of {row.most_runs}" if row.most_runs else ""
    return ", ".join(filter(None, (runs, told)))


def marks_of(row: JobRow) -> str:
    """What is amiss with how it uses its GPUs or its time, in a few words."""
    marks = ", ".join(concern.mark for concern in row.concerns)
    return f"task {row.focus.id.task}: {marks}" if marks and row.is_array else marks


def _of_queued(row: JobRow) -> str:
    if row.stranded_by:
        return f"it never starts, since job {row.stranded_by} ended the wrong way"
    if row.wait:
        return row.wait.prospect if row.wait.likely else "about to start"
    return reason_of(row.focus.reason).sentence if row.state == "PENDING" else ""


def _of_running(row: JobRow) -> str:
    where = f"on {hostlist.compress(row.focus.nodes)}"
    left = where if row.seconds_left is None else f"{span(row.seconds_left)} left {where}"
    if row.editor and (minutes := row.editor.minutes_left_if_unused) < IDLE_MINUTES:
        return f"unused {where}: it ends in {span(min(minutes * 60, row.seconds_left or minutes * 60))}"
    return f"{left}; kept for `gputui shell`" if row.kept else left


def _of_ended(row: JobRow) -> str:
    told = [] if row.diagnosis.trouble is CANCELLED else [row.diagnosis.headline]
    if (seconds := row.seconds_since_end) is not None:
        told.append(f"{span(seconds if seconds < 7200 else round(seconds / 3600) * 3600)} ago")
    return ", ".join(filter(None, told))


_PROGRESS = {"queued": _of_queued, "running": _of_running, "ended": _of_ended}


def death_lines(diagnosis: Diagnosis, log: str | None = None) -> list[str]:
    """The cause, the line that shows it, and what to do. Empty where nothing went wrong."""
    if not diagnosis.trouble:
        return []
    lines = [f"{format.capitalised(diagnosis.headline)}."]
    if evidence := diagnosis.evidence:
        number = f"line {evidence.number}" if evidence.number else "near the end"
        lines.append(f"{', '.join(filter(None, (log, number)))}: {_shortened(evidence.text)}")
    elif last := diagnosis.last_line:
        lines.append(f"{log or 'The log'} ends with: {last.text[-_LONGEST_EVIDENCE:]}")
    return [*lines, diagnosis.advice]


def _shortened(text: str) -> str:
    """Cuts a long line, at a sentence's end where that keeps most of what fits."""
    if len(text) <= _LONGEST_EVIDENCE:
        return text
    end = text.rfind(". ", _LONGEST_EVIDENCE // 2, _LONGEST_EVIDENCE)
    return f"{text[: end + 1 if end > 0 else _LONGEST_EVIDENCE]} ..."


def server_lines(server: ServerAddress) -> list[str]:
    return [f"On your own computer, run: {server.tunnel}", f"Then open: {server.url}", *filter(None, [server.warning])]


def access_lines(row: JobRow) -> list[str]:
    """How the user reaches the job's server, or opens it in an editor. Empty for other jobs."""
    if row.editor:
        steps = [PASTE_ONCE, *row.editor.ssh_config.splitlines(), OPEN_IN_EDITOR]
        return [*steps, ENDS_UNUSED, *filter(None, [row.editor.warning])]
    return server_lines(row.server) if row.server else []


def json_of_death(diagnosis: Diagnosis) -> dict[str, object]:
    evidence = diagnosis.evidence
    return {
        "cause": diagnosis.cause,
        "evidence": {"line": evidence.number or None, "text": evidence.text} if evidence else None,
        "remedy": diagnosis.advice or None,
    }


def json_of_row(row: JobRow) -> dict[str, object]:
    return {
        "job_id": row.id,
        "name": row.name,
        "state": None if row.state == FORGOTTEN else row.state,
        "log": row.log,
        "error_log": row.logs[1] if len(row.logs) > 1 else None,
        "seconds_left": row.seconds_left,
        "wait": row.wait.as_json() if row.wait else None,
        "cause": row.diagnosis.cause,
        "findings": [concern.finding.as_json() for concern in row.concerns],
        "tasks": row.counts or None,
        "values": row.values,
        "restarts": row.focus.restarts,
        "url": row.server.url if row.server else None,
        "tunnel": row.server.tunnel if row.server else None,
        "ssh_config": row.editor.ssh_config if row.editor else None,
        "warning": (access.warning or None) if (access := row.server or row.editor) else None,
    }
