"""The read-only questions that we put to Slurm. This module loads fast, so that they start before the heavy imports."""

import os
import pwd
import time
from collections.abc import Iterable
from functools import cached_property
from threading import Thread
from typing import Protocol

from gputui.host import process
from gputui.slurm.answer_cache import AnswerCache, Clocks

TIMEOUT = 25  # well over Slurm's own MessageTimeout, since a rate-limited client sleeps and retries
DATABASE_TIMEOUT = 3  # where a user waits: a verdict can do without slurmdbd, and then says so
SEPARATOR = "\x1f"
JOB_FIELDS = (  # a snapshot stores the columns in this order
    *("JobArrayID", "UserName", "State", "Partition", "Account", "QOS", "NodeList", "SchedNodes", "StartTime"),
    *("EndTime", "tres-alloc", "Reason", "TimeLimit", "NumNodes", "NumTasks", "cpus-per-task", "NTPerNode"),
    "MinMemory",
    *("tres-per-node", "tres-per-job", "tres-per-task", "mem-per-tres", "cpus-per-tres", "Feature", "ReqNodes"),
    *("OverSubscribe", "Reservation", "Dependency", "PriorityLong", "SubmitTime", "EligibleTime", "Nice"),
    *("AccrueTime", "Name"),
)
QOS_LIMITS = {  # sacctmgr's column, and the name that scontrol has for the same limit
    **{name: name for name in ("GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "GrpJobs", "GrpSubmitJobs", "GrpWall")},
    "MaxTRESPerJob": "MaxTRESPJ",
    "MaxTRESPerNode": "MaxTRESPN",
    "MaxTRESMinsPerJob": "MaxTRESMinsPJ",
    "MaxWall": "MaxWallPJ",
    "MinTRESPerJob": "MinTRESPJ",
    **{
        f"Max{what}Per{who}": f"Max{what}P{who[0]}"
        for what in ("TRES", "Jobs", "SubmitJobs")
        for who in ("User", "Account")
    },
}
ASSOCIATION_LIMITS = dict(list(QOS_LIMITS.items())[:10]) | {"MaxJobs": "MaxJobs", "MaxSubmitJobs": "MaxSubmitJobs"}
QOS_FIELDS = ("Name", "Flags", "Preempt", "PreemptMode", "UsageFactor", *QOS_LIMITS, "LimitFactor")
ASSOCIATION_FIELDS = ("Cluster", "Account", "Partition", "QOS", "DefaultQOS", *ASSOCIATION_LIMITS)

ESSENTIAL = ("nodes", "partitions", "config")
CHANGING = ("nodes", "jobs", "assoc_mgr")
STEADY = ("reservations", "partitions", "associations", "qos", "config", "shares")
OPTIONAL = ("shares",)  # without it a new job is taken to stand behind the others
ALL = tuple(dict.fromkeys((*CHANGING, *STEADY)))
SLOW = ("associations", "qos", "shares", "config")  # to answer and to change; a verdict may take these from the cache
KEPT_SECONDS = 60

_RESHAPE_OUTPUT = ("SQUEUE_", "SINFO_", "SACCT_", "SSTAT_", "SCONTROL_", "SCANCEL_")


class Asked(Protocol):
    """A question to Slurm, whose answer may still be on its way."""

    def result(self) -> process.Result: ...


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER") or str(os.getuid())


def ask(argv: list[str], cluster: str | None = None, timeout: float = 0) -> process.BackgroundProcess:
    """Starts one of Slurm's commands, without the variables that filter or reformat its answer."""
    dropped = (*_RESHAPE_OUTPUT, "SLURM_TIME_FORMAT", "SLURM_JSON", "SLURM_YAML", "SLURM_CLUSTERS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env["SLURM_BITSTR_LEN"] = "0"  # no limit; unset, squeue cuts the list of an array's tasks short
    # As --local does: in a federation they would add the other clusters' jobs.
    env |= dict.fromkeys(("SQUEUE_LOCAL", "SACCT_LOCAL", "SCONTROL_LOCAL"), "1")
    return process.BackgroundProcess(
        [argv[0], *(["-M", cluster] if cluster else []), *argv[1:]], timeout or TIMEOUT, env
    )


def start(
    name: str, cluster: str | None, database_timeout: float, qos_fields: tuple[str, ...] = QOS_FIELDS
) -> process.BackgroundProcess:
    """Starts the query with that name."""
    user = user_name()
    if name == "qos":
        return ask(["sacctmgr", "-nP", "show", "qos", f"format={','.join(qos_fields)}"], timeout=database_timeout)
    if name == "associations":
        where = [f"user={user}", *([f"cluster={cluster}"] if cluster else [])]
        columns = f"format={','.join(ASSOCIATION_FIELDS)}"
        return ask(["sacctmgr", "-nP", "show", "assoc", *where, columns], timeout=database_timeout)
    if name == "shares":
        return ask(["sshare", "-U", "-n", "-P", "-o", "Account,Partition,FairShare"], cluster, database_timeout)
    argv = {
        "nodes": ["scontrol", "-a", "-d", "show", "nodes"],
        "partitions": ["scontrol", "-a", "show", "partitions"],
        "config": ["scontrol", "show", "config"],
        "reservations": ["scontrol", "show", "reservations"],
        "assoc_mgr": ["scontrol", "show", "assoc_mgr", f"users={user}", "flags=assoc,qos"],
        "jobs": ["squeue", "-a", "-h", "-O", ",".join(f"{field}:{SEPARATOR}" for field in JOB_FIELDS)],
    }
    return ask(argv[name], cluster)


class QueryBatch:
    """Several queries under way together."""

    def __init__(
        self,
        cluster: str | None,
        names: Iterable[str] = ALL,
        database_timeout: float = 0,
        recalls: Iterable[str] = (),
        *,
        at_leisure: bool = False,
    ) -> None:
        """For those in `recalls` a recent answer in the cache will do. `at_leisure` starts them behind other work."""
        self.cluster, self.began, self._database_timeout = cluster, Clocks.now(), database_timeout
        self.recalls = tuple(recalls)
        self.recalled = {name: kept.text for name in self.recalls if (kept := self.cache.recall(name, KEPT_SECONDS))}
        slowest_first = sorted(names, key=lambda name: name not in ("associations", "qos"))
        asked = [name for name in slowest_first if name not in self.recalled]
        self._running: dict[str, process.BackgroundProcess] = {}
        self._starter = Thread(target=self._start, args=[asked], daemon=True)
        self._starter.start()
        if not at_leisure:
            self._starter.join()

    def _start(self, names: list[str]) -> None:
        self._running = {name: start(name, self.cluster, self._database_timeout) for name in names}

    @cached_property
    def cache(self) -> AnswerCache:
        return AnswerCache(self.cluster)

    def wait(self, names: Iterable[str] | None = None, within: float = TIMEOUT + 2) -> bool:
        """Waits for these queries, or for all. Returns whether they ended in time."""
        self._starter.join()
        deadline = time.monotonic() + within
        wanted = [running for name, running in self._running.items() if names is None or name in names]
        return all(running.done(max(0, deadline - time.monotonic())) for running in wanted)

    def answers(self) -> dict[str, process.Result]:
        """The results of the queries that have ended."""
        self._starter.join()
        results = {name: running.result() for name, running in self._running.items() if running.done()}
        if "qos" in results and "LimitFactor" in results["qos"].err:  # a column that 20.11 lacks
            self._running["qos"] = start("qos", self.cluster, self._database_timeout, QOS_FIELDS[:-1])
            results["qos"] = self._running["qos"].result()
        return results

    @cached_property
    def exclusiveness(self) -> process.Result:
        """squeue's Exclusive column for this user's jobs. It is asked apart, since releases before 26.05 refuse it."""
        columns = f"JobArrayID:{SEPARATOR},Exclusive:{SEPARATOR}"
        return ask(["squeue", "-a", "-h", f"--user={user_name()}", "-O", columns], self.cluster, timeout=3).result()
