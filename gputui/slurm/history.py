"""Reads the user's jobs, present and past, from squeue and sacct. The controller knows first, and soon forgets."""

import os
import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from gputui.host import logs, process
from gputui.jobs.since import DAY
from gputui.model import releases
from gputui.model.errors import SlurmError
from gputui.model.job import JobId
from gputui.model.job_record import ENDED_STATES, FAILED_STATES, JobRecord, JobStep
from gputui.model.reasons import Reason, reason_of
from gputui.model.releases import Release
from gputui.slurm import log_names, queries
from gputui.slurm.policy import seconds_remembered
from gputui.slurm.queries import SEPARATOR
from gputui.slurm.records import timestamp
from gputui.syntax import hostlist
from gputui.syntax.gres import tres
from gputui.syntax.quantities import slurm_time

Row = dict[str, str]
_NARROWER = (27 * DAY, 13 * DAY, 6 * DAY, DAY - 3600)  # just within the usual limits
_FIELDS = (
    *("JobID", "JobIDRaw", "State", "ExitCode", "ElapsedRaw", "TimelimitRaw", "TotalCPU", "AllocTRES", "ReqTRES"),
    *("MaxRSS", "NTasks", "TRESUsageInTot", "Partition", "Account", "QOS", "NodeList", "Constraints", "WorkDir"),
    *("Submit", "Start", "End", "User", "TRESUsageInMax"),
)
_NEWER_FIELDS = {
    "StdOut": releases.SACCT_KEEPS_LOG_PATHS,
    "StdErr": releases.SACCT_KEEPS_LOG_PATHS,
    "Restarts": releases.SACCT_KEEPS_RESTARTS_AND_SLUID,
    "SLUID": releases.SACCT_KEEPS_RESTARTS_AND_SLUID,
    "JobName": releases.Releases(),
    "SubmitLine": releases.SACCT_KEEPS_SUBMIT_LINE,
}
_QUEUE_FIELDS = {  # squeue's column, and sacct's name for it where it has one
    "JobArrayID": "JobID",
    "JobID": "JobIDRaw",
    "State": "State",
    "exit_code": "WaitStatus",
    "Reason": "Reason",
    "SubmitTime": "Submit",
    "StartTime": "Start",
    "EndTime": "End",
    "TimeLimit": "TimeLimit",
    "Partition": "Partition",
    "Account": "Account",
    "QOS": "QOS",
    "Feature": "Constraints",
    "UserName": "User",
    "tres-alloc": "AllocTRES",
    "NodeList": "NodeList",
    "BatchFlag": "BatchFlag",
    "BatchHost": "BatchHost",
    "RestartCnt": "Restarts",
    "Dependency": "Dependency",  # so that a poll sees it change
    "WorkDir": "WorkDir",
    "STDOUT": "StdOut",
    "STDERR": "StdErr",
    "Name": "JobName",
}
_BLANK = dict.fromkeys((*_FIELDS, *_NEWER_FIELDS, *_QUEUE_FIELDS.values()), "")
_UNSET = ("(null)", "N/A", "n/a", "None assigned")
_NEXT_ROW = re.compile(rf"\n(?=[0-9][^\s{SEPARATOR}]*{SEPARATOR})")  # a name or a --wrap may hold new lines
_PATIENCE = 8  # seconds
_DATABASE_TIMEOUT = 10  # where the queue alone is worth showing
_ENDED = "BF,CA,CD,DL,F,NF,OOM,PR,TO"
_GOES_ON = ("REQUEUED", "RESIZING")  # in a further record
_SAME_IN_EVERY_RUN = ("JobName", "WorkDir", "SubmitLine")


class JobRun(NamedTuple):
    """One record of the accounting. A job has another each time that it is requeued."""

    job: Row
    steps: dict[str, Row]  # by their names, such as "batch" and "0"


def _rows(text: str, names: Sequence[str], ending: str = "") -> list[Row]:
    lines = _NEXT_ROW.split(text.removesuffix("\n"))
    cells = (line.removesuffix(ending).split(SEPARATOR, len(names) - 1) for line in lines)
    return [
        {name: "" if cell in _UNSET and name != "JobName" else cell for name, cell in zip(names, row)}
        for row in cells
        if len(row) == len(names) and row[0][:1].isdecimal() and SEPARATOR not in row[-1]
    ]


def _sacct(
    fields: Sequence[str], where: list[str], cluster: str | None, timeout: float = 0
) -> process.BackgroundProcess:
    argv = ["sacct", "-nP", f"--delimiter={SEPARATOR}", f"--format={','.join(fields)}", *where]
    return queries.ask(argv, cluster, timeout)


def _trouble_with(sacct: process.Result) -> str:
    return sacct.complaint if not sacct.ok or "accounting storage is disabled" in sacct.err else ""


def queue_rows(which: str, cluster: str | None) -> dict[str, Row]:
    """The controller's rows, by raw id, of the jobs that this option of squeue selects."""
    columns = ",".join(f"{field}:{SEPARATOR}" for field in _QUEUE_FIELDS)
    result = queries.ask(["squeue", "-ah", "--states=all", which, "-O", columns], cluster).result()
    if not result.ok and "Invalid job id" not in result.err:
        raise SlurmError(f"the queue could not be read: {result.complaint}")
    return {row["JobIDRaw"]: row for row in _rows(result.out, list(_QUEUE_FIELDS.values()), SEPARATOR)}


class JobHistory:
    """Some of the user's jobs, each with what squeue and sacct know of it. The `read_` methods add jobs."""

    def __init__(self, cluster: str | None, release: Release) -> None:
        self.cluster, self.release = cluster, release
        self.accounting_trouble = ""  # sacct's own words
        self._fields = (*_FIELDS, *(name for name, kept in _NEWER_FIELDS.items() if release in kept))
        self._queued: dict[str, Row] = {}
        self._runs: dict[str, list[JobRun]] = {}  # by raw id, the earliest first

    def read_recent(self, since: float | None = None) -> float | None:
        """Reads the queue, and what ended since then. None is the last day.

        Gives how far back it did read, which is less where the site limits that.
        """
        user, now = f"--user={queries.user_name()}", time.time()
        asked = DAY if since is None else now - since
        for seconds in (asked, *(shorter for shorter in _NARROWER if shorter < asked)):
            where = [user, f"--starttime=now-{max(1, round(seconds / 60))}minutes", "--endtime=now"]
            sacct = self._ask(where, _DATABASE_TIMEOUT if seconds <= DAY else 0)
            if seconds == asked:
                self._read_queue(user)
            self._take(sacct.result(), where)
            if "Too wide" not in self.accounting_trouble:  # MaxQueryTimeRange
                break
        self._complete_arrays_and_runs(now - seconds)
        return since if seconds == asked else now - seconds

    def _complete_arrays_and_runs(self, since: float) -> None:
        rows = (*self._queued.values(), *(runs[-1].job for runs in self._runs.values()))
        known = self._runs.keys() | self._queued.keys()
        # An older array's earlier tasks count too. What was cancelled while it waited may be in no span of time.
        partly_read = {
            _id(row).without_task
            for row in rows
            if (_id(row).in_array and (_submitted(row) < since or _id(row).without_task not in known))
            or (_state(row) in _GOES_ON and row["JobIDRaw"] not in self._queued)
        }
        if partly_read and not self.accounting_trouble:
            self.read_accounting(",".join(sorted(partly_read)))

    def read_queue(self, job_id: str) -> None:
        self._read_queue(f"--jobs={job_id}")

    def read_accounting(self, job_id: str) -> None:
        where = [f"--jobs={job_id}"]
        self._take(self._ask(where).result(), where)

    def _ask(self, where: list[str], timeout: float = 0) -> queries.Asked:
        return _sacct(self._fields, ["--duplicates", *where], self.cluster, timeout)

    def await_accounting(self, job_id: str) -> None:
        """Reads a job's accounting once the database has caught up, some seconds after a start or an end."""
        self.read_accounting(job_id)
        for _ in range(_PATIENCE):
            if self.accounting_trouble or not any(map(self._lags, self._queued.values())):
                return
            time.sleep(1)
            self.read_accounting(job_id)

    def _lags(self, queued: Row) -> bool:
        """Whether the database is behind the controller on this job."""
        accounted = self._accounted(queued["JobIDRaw"])
        if not queued["NodeList"]:
            return False
        if not accounted or not accounted["Partition"] or not accounted["AllocTRES"]:
            return True
        return queued["State"] in ENDED_STATES and _state(accounted) not in ENDED_STATES

    def _read_queue(self, which: str) -> None:
        self._queued = queue_rows(which, self.cluster)

    def _take(self, sacct: process.Result, where: list[str]) -> None:
        """Takes in sacct's answer. It asks again without each column that sacct refuses."""
        # During an upgrade, sacct may be older than the controller.
        while (refused := re.search(r'Invalid field requested: "(\w+)"', sacct.err)) and refused[1] in self._fields:
            self._fields = tuple(name for name in self._fields if name != refused[1])
            sacct = self._ask(where).result()
        self.accounting_trouble = _trouble_with(sacct)
        found: dict[str, list[JobRun]] = {}
        for row in _rows(sacct.out, self._fields):
            raw_id, is_step, step = row["JobIDRaw"].partition(".")
            if not is_step:
                earlier = found.get(raw_id, [])
                found[raw_id] = [*(earlier if earlier and _goes_on_in(earlier[-1].job, row) else ()), JobRun(row, {})]
            elif raw_id in found:
                found[raw_id][-1].steps[step] = row
        self._runs |= found

    def _own_runs(self, raw_id: str) -> list[JobRun]:
        """A job's records, without those of an earlier job that had the id."""
        runs, queued = self._runs.get(raw_id, []), self._queued.get(raw_id)
        if not queued or queued["Restarts"] != "0":
            return runs
        return [run for run in runs if _submitted(run.job) >= _submitted(queued)]

    def _accounted(self, raw_id: str) -> Row:
        return runs[-1].job if (runs := self._own_runs(raw_id)) else {}

    def row(self, raw_id: str) -> Row:
        """What both sources know of a job, in sacct's names. For an ended job sacct wins, but for the exit code."""
        queued, accounted = self._queued.get(raw_id, {}), self._accounted(raw_id)
        known = {name: value for name, value in queued.items() if value}
        if accounted and queued.get("State") in ENDED_STATES and _state(accounted) in ENDED_STATES:
            known["State"] = accounted["State"]
            known["ExitCode"] = _exit_code(queued) if queued["State"] == "FAILED" else accounted["ExitCode"]
            if not _id(queued).in_array:  # squeue forgets which waiting tasks were cancelled
                known["JobID"] = accounted["JobID"]
        elif queued:
            known |= {name: queued[name] for name in ("Start", "End", "NodeList")}  # it may have been requeued
            known["ExitCode"] = _exit_code(queued)
        return _BLANK | accounted | known

    def runs(self, raw_id: str) -> list[JobRun]:
        """A job's runs that began, the earliest first."""
        own, present = self._own_runs(raw_id), self.row(raw_id)
        is_recorded = bool(own) and _state(own[-1].job) not in _GOES_ON
        earlier = [JobRun(_BLANK | run.job, run.steps) for run in (own[:-1] if is_recorded else own)]
        return [run for run in (*earlier, JobRun(present, own[-1].steps if is_recorded else {})) if run.job["NodeList"]]

    def records(self) -> list[JobRecord]:
        """Every job that was read, but for the lost: those that left the queue, and never ended in the database."""
        ended = (raw_id for raw_id, runs in self._runs.items() if _state(runs[-1].job) in ENDED_STATES)
        found = {raw_id: self._record(raw_id) for raw_id in dict.fromkeys((*self._queued, *ended))}
        return [
            job for job in found.values() if job.raw_id in self._queued or not _precedes(job, found.get(job.number))
        ]

    def has_lost(self, job_id: str) -> bool:
        """Whether the database has the job. Ask it of one that `records` leaves out."""
        return any(job_id in (raw_id, runs[-1].job["JobID"]) for raw_id, runs in self._runs.items())

    def may_have_forgotten(self, since: float) -> bool:
        """Whether jobs that ended since then may be missing: without accounting, Slurm knows them only briefly."""
        return bool(self.accounting_trouble) and time.time() - since > self._seconds_remembered

    @cached_property
    def _seconds_remembered(self) -> float:
        return seconds_remembered(queries.ask(["scontrol", "show", "config"], self.cluster).result().out)

    def _record(self, raw_id: str) -> JobRecord:
        row, runs = self.row(raw_id), self.runs(raw_id)
        ran, steps = runs[-1] if runs else JobRun(row, {})
        nodes = hostlist.expand(ran["NodeList"]) if runs else ()
        requeued = sum(_state(run.job) != "RESIZING" for run in (runs[:-1] if row["NodeList"] else runs))
        exit_code, _, signal = row["ExitCode"].partition(":")
        batch_node = row["BatchHost"] or steps.get("batch", {}).get("NodeList") or next(iter(nodes), "")
        is_batch, amounts = _is_batch(row, steps), dict(tres(row["AllocTRES"] or row["ReqTRES"]))
        return JobRecord(
            id=_id(row),
            raw_id=raw_id,
            name=row["JobName"],
            state=_state(row),
            partition=row["Partition"],
            reason=row["Reason"],
            nodes=nodes,
            gpus=amounts.get("gres/gpu", 0),
            submitted=timestamp((runs[0].job if runs else row)["Submit"], None),
            started=timestamp(ran["Start"], None) if nodes else None,
            ended=timestamp(row["End"], None) if row["NodeList"] or _state(row) in ENDED_STATES else None,
            limit_minutes=limit_of(row),
            exit_code=int(exit_code or 0),
            exit_code_may_be_cut=self.release in releases.SACCT_CUTS_EXIT_CODES and raw_id not in self._queued,
            signal=int(signal or 0),
            restarts=int(row["Restarts"]) if row["Restarts"].isdecimal() else requeued,
            is_batch=is_batch,
            folder=logs.as_on_disk(row["WorkDir"]),
            submit_line=row["SubmitLine"],
            log_patterns=_log_patterns(row) if is_batch else (),
            log_symbols=tuple(log_names.symbols_of(row, batch_node, self.release).items()),
            failed_step=_failed_step(steps) if is_batch and row["NodeList"] else None,
            cpus=amounts.get("cpu", 0),
            account=row["Account"],
            qos=row["QOS"],
        )


def _id(row: Row) -> JobId:
    return JobId(row["JobID"])


def _state(row: Row) -> str:
    return row["State"].partition(" ")[0]  # "CANCELLED by 1000"


def _submitted(row: Row) -> float:
    return timestamp(row["Submit"], None) or 0


def _exit_code(queued: Row) -> str:
    """The exit code and the signal, as sacct has them. Before 23.02 squeue prints the status of wait(2)."""
    if not queued["WaitStatus"].isdecimal():
        return queued["WaitStatus"] or "0:0"
    status = int(queued["WaitStatus"])
    return f"{status >> 8 & 255}:{status & 127}"


def _goes_on_in(earlier: Row, later: Row) -> bool:
    """Whether two records are runs of one job, and not of an id that came round again.

    A job that is requeued may keep the state that it ended in.
    """
    is_alike = all(earlier.get(name) == later.get(name) for name in ("JobID", *_SAME_IN_EVERY_RUN))
    is_soon = _submitted(later) - (timestamp(earlier["End"], None) or 0) < DAY
    return _state(earlier) in _GOES_ON or (is_alike and is_soon)


def _precedes(task: JobRecord, namesake: JobRecord | None) -> bool:
    """Whether a task is of an earlier array than the job that has its number now."""
    if not namesake or (namesake.restarts and namesake.in_array):
        return False
    return (task.submitted or 0) < (namesake.submitted or 0)


def limit_of(row: Row) -> int | None:
    """The job's time limit in minutes, if it has one."""
    if row["TimeLimit"][:1].isdecimal():
        return slurm_time(row["TimeLimit"])
    return int(row["TimelimitRaw"]) if row["TimelimitRaw"].isdecimal() else None


def _is_batch(row: Row, steps: dict[str, Row]) -> bool:
    if row["BatchFlag"]:
        return row["BatchFlag"] != "0"
    if "batch" in steps or not (row["SubmitLine"] or row["NodeList"]):
        return True
    return os.path.basename(row["SubmitLine"].partition(" ")[0]).startswith("sbatch")


def _log_patterns(row: Row) -> tuple[str, ...]:
    """The names of the job's logs, with their % symbols. squeue names a wrong default log for an array's task."""
    if not row["StdOut"]:
        return (log_names.default_pattern(_id(row).in_array), row["StdErr"]) if row["StdErr"] else ()
    default = os.path.join(row["WorkDir"], f"slurm-{row['JobIDRaw']}.out")
    patterns = dict.fromkeys(filter(None, (row["StdOut"], row["StdErr"])))
    return tuple(log_names.default_pattern(_id(row).in_array) if path == default else path for path in patterns)


def _failed_step(steps: dict[str, Row]) -> JobStep | None:
    """The last step that failed, of those that the script started. A shell that the user opened is left out."""
    own = [name for name, step in steps.items() if name.isdecimal() and "--jobid" not in step.get("SubmitLine", "")]
    own.sort(key=int)
    failed = [name for name in own if _has_failed(steps[name])]
    if not failed:
        return None
    step = steps[failed[-1]]
    # Of steps that ran side by side, none makes up for another.
    made_up_for = any(steps[name]["Start"] >= step["End"] for name in own[own.index(failed[-1]) + 1 :])
    return JobStep(failed[-1], _state(step), step["ExitCode"], is_last=not made_up_for)


def _has_failed(step: Row) -> bool:
    """Whether a step failed or crashed. A crash shows as CANCELLED; SIGINT, SIGKILL and SIGTERM may have been meant."""
    crashed = _state(step) == "CANCELLED" and step["ExitCode"] in ("0:4", "0:6", "0:7", "0:8", "0:11")
    return crashed or _state(step) in FAILED_STATES


def lately_ended(cluster: str | None, timeout: float = 0) -> list[str]:
    """The ids of the user's jobs that ran and ended lately, the latest first. An array counts as one."""
    fields, user = ("JobID", "JobIDRaw", "End", "NodeList"), f"--user={queries.user_name()}"
    columns = SEPARATOR.join(("%i", "%A", "%e", "%N"))
    squeue = queries.ask(["squeue", "-ah", user, f"-t{_ENDED}", "-o", columns], cluster, timeout)
    troubles = []
    for span in ("14days", "6days", "23hours"):  # MaxQueryTimeRange may forbid the longer ones
        where = ["-X", user, f"--starttime=now-{span}", "--endtime=now", f"--state={_ENDED}"]
        sacct = _sacct(fields, where, cluster, timeout)
        troubles.append(_trouble_with(sacct.result()))
        if "Too wide" not in troubles[-1]:
            break
    ran = [row for answer in (sacct, squeue) for row in _rows(answer.result().out, fields) if row["NodeList"]]
    if not ran and troubles[0]:
        raise no_accounting(troubles[0])
    ran.sort(key=lambda row: (row["End"], int(row["JobIDRaw"])), reverse=True)
    return list(dict.fromkeys(_id(row).without_task for row in ran))


def with_dead_dependencies(cluster: str | None) -> set[str]:
    """The ids of the user's jobs whose dependency Slurm has given up on. It does not mark those that wait for them."""
    argv = ["squeue", "-ah", f"--user={queries.user_name()}", "--states=PENDING", "-o", "%i %r"]
    rows = (line.partition(" ") for line in queries.ask(argv, cluster).result().out.splitlines())
    return {job_id for job_id, _, reason in rows if reason_of(reason) is Reason.DEAD_DEPENDENCY}


def no_accounting(trouble: str) -> SlurmError:
    return SlurmError(f"only the accounting knows a job that is long over, and it could not be read: {trouble}")


def host_of(node: str, cluster: str | None) -> str:
    """The node's short host name, which need not be Slurm's name for it."""
    shown = queries.ask(["scontrol", "show", "node", node], cluster, timeout=3).result().out
    found = re.search(r"NodeHostName=([^.\s]+)", shown)
    return found[1] if found else node


def stored_script(raw_id: str, cluster: str | None) -> str:
    """The script as it was submitted. The controller has it for some minutes, and some sites' accounting for good."""
    held = queries.ask(["scontrol", "write", "batch_script", raw_id, "-"], cluster, timeout=3).result().out
    if held.startswith("#!"):
        return held
    kept = queries.ask(["sacct", "--batch-script", f"--jobs={raw_id}"], cluster, _DATABASE_TIMEOUT).result().out
    _, begins, rest = kept.partition("\n#!")
    return f"#!{rest}" if begins else ""
