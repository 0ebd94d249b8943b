"""The commands that change a queued job in place. Slurm takes many that leave the job unable to start or to run.

tests/live/test_updates.py tries each kind.
"""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model import releases
from gputui.model.cluster import Partition
from gputui.model.job import Job, JobId
from gputui.model.request import Request
from gputui.syntax.gres import asked_gres
from gputui.syntax.options import MEMORY_OPTIONS
from gputui.syntax.quantities import slurm_size, slurm_time, typed_size
from gputui.verdict.effective import plain_memory

_FIELDS = {
    "partition": "Partition",
    "qos": "QOS",
    "account": "Account",
    "time": "TimeLimit",
    "constraint": "Features",
    "nodelist": "ReqNodeList",
    "mem": "MinMemoryNode",
    "mem-per-cpu": "MinMemoryCPU",
    "gres": "Gres",
    "dependency": "Dependency",
    "reservation": "Reservation",
}
_CAN_BE_EMPTIED = ("constraint", "nodelist", "dependency", "reservation")
# squeue does not show these, and sbatch leaves them in the environment, where they make srun ask for the old GPUs.
_KEPT_FOR_SRUN = re.compile(r"gpus[-_]p|ntasks[-_]per[-_][gt]", re.IGNORECASE)
_COUNTS_ITS_GPUS = re.compile(  # as in --nproc_per_node=4, or a task for each
    r"(?i)(nproc[\w-]*|ntasks[\w-]*|\s-np?|-tp|num[-_](processes|gpus)|n_?gpus?|parallel[-_]size|world[-_]size|devices)"
    r"[= ]*[\"']?([2-9]|\d[\d,])|cuda:[1-9]"
)


class SubmitDetails(NamedTuple):
    """What the queue does not show of how a job was submitted."""

    is_batch: bool = True  # a waiting srun goes on to ask for the nodes and GPUs of its own line
    text: str = ""  # its line, script and variables, where they are known
    has_begun: bool = False  # some of an array's tasks have run


class JobCommands(NamedTuple):
    """Writes commands for the jobs of one cluster."""

    cluster: Cluster
    named: str | None = None  # the cluster of -M
    details_of: Callable[[Job], SubmitDetails] = lambda _: SubmitDetails()  # it may ask Slurm

    def line(self, program: str, *words: str) -> str:
        where = ["-M", self.named] if self.named else []
        return shlex.join([program, *words, *where] if program == "gputui" else [program, *where, *words])

    def to_change(self, job: Job, about: JobId, wanted: Request) -> str:
        """The command that releases or changes `about`, the job or one task. Empty if none is known to work."""
        assert job.request
        target, changes = about.for_scontrol, wanted.changes_from(job.request)
        if not target or not all(self._works(job, wanted, name) for name in changes):
            return ""
        if not changes:
            return self.line("scontrol", "release", target)
        return self.line("scontrol", "update", f"JobId={target}", *update_words(job.request, wanted))

    def _works(self, job: Job, wanted: Request, name: str) -> bool:
        """Whether the job's owner can change this option, and get what `wanted` promises."""
        assert job.request
        cluster, request, value = self.cluster, job.request, wanted.get(name)
        if name not in _FIELDS or (value is None and name not in _CAN_BE_EMPTIED):
            return False
        if name == "time":  # only an administrator may raise it
            return slurm_time(value or "0") <= slurm_time(request.get("time") or "0")
        if name == "nodelist":
            return self.details_of(job).is_batch
        if name == "gres":
            return _takes_other_gpus(cluster, request, wanted) and _runs_on(self.details_of(job), request, wanted)
        if name == "partition" and not _gives_alike(cluster, request, wanted):
            return False
        return name not in ("partition", *MEMORY_OPTIONS) or not _memory_adds_cpus(cluster, job, wanted)


def update_words(request: Request, wanted: Request) -> list[str]:
    return [
        f"{_FIELDS[name]}={slurm_size(value) if value and name in MEMORY_OPTIONS else value or ''}"
        for name, value in wanted.changes_from(request).items()
    ]


def as_submitted(cluster: Cluster, job: Job) -> Job:
    """The job without memory that is only the default, which Slurm works out anew for another partition or size."""
    assert job.request
    name, partitions = job.request.first_of(*MEMORY_OPTIONS), _partitions(cluster, job.request)
    if not name or not partitions:
        return job
    mib, plain = typed_size(job.request.get(name) or ""), plain_memory(cluster, partitions[0])
    if name == "mem-per-gpu":
        is_default = mib == _per_gpu(cluster, partitions[0])[1]
    else:  # with one CPU to a node, squeue does not tell the two apart
        is_either = job.amount("cpu") == job.amount("node")
        is_default = bool(plain and plain.mib == mib and (is_either or (plain.per == "node") == (name == "mem")))
    return job._replace(request=job.request.edited({name: None})) if is_default else job


def _partitions(cluster: Cluster, *requests: Request) -> list[Partition]:
    names = (name for request in requests for name in (request.get("partition") or "").split(","))
    return [cluster.partitions[name] for name in names if name in cluster.partitions]


def _per_gpu(cluster: Cluster, partition: Partition) -> tuple[int | None, int | None]:
    own, general = partition.rules, cluster.config.rules
    return own.cpus_per_gpu or general.cpus_per_gpu, own.memory_per_gpu or general.memory_per_gpu


def _gives_alike(cluster: Cluster, request: Request, wanted: Request) -> bool:
    """Whether both partitions give a job the same. What a moved job keeps of the first differs between releases."""
    before, after = _partitions(cluster, request), _partitions(cluster, wanted)
    if any(partition.exclusive for partition in before) and not all(partition.exclusive for partition in after):
        return False
    return len({_per_gpu(cluster, partition) for partition in (*before, *after)}) <= 1


def _memory_adds_cpus(cluster: Cluster, job: Job, wanted: Request) -> bool:
    """Whether MaxMemPerCPU may have added CPUs. The queue does not show how many the job itself asked for."""
    assert job.request
    partitions = _partitions(cluster, job.request, wanted)
    caps = (partition.rules.max_memory or cluster.config.rules.max_memory for partition in partitions)
    cpus = job.amount("cpu") - int(job.request.get("ntasks") or job.amount("node"))  # with one less for each task
    return any(cap and cap.per == "cpu" and job.amount("mem") > cap.mib * max(1, cpus) for cap in caps)


def _takes_other_gpus(cluster: Cluster, request: Request, wanted: Request) -> bool:
    if "gres" not in request or request.first_of("gpus", "gpus-per-task"):
        return False
    before, after = (asked_gres(each.options["gres"]) for each in (request, wanted))
    if [item.name for item in before] != [item.name for item in after]:
        return False
    if "cpus-per-gpu" in request and [item.count for item in before] != [item.count for item in after]:
        return False  # it keeps the CPUs of the old number, or never starts
    is_same_type = [item.type for item in before] == [item.type for item in after]
    return is_same_type or cluster.config.release in releases.UPDATE_REPLACES_GPU_TYPE


def _runs_on(details: SubmitDetails, request: Request, wanted: Request) -> bool:
    """Whether the script that Slurm holds will still work with the wanted GPUs."""
    if not details.is_batch or not details.text or _KEPT_FOR_SRUN.search(details.text):
        return False
    before, after = ([item.count for item in asked_gres(each.options["gres"])] for each in (request, wanted))
    return before == after or not _COUNTS_ITS_GPUS.search(details.text)
