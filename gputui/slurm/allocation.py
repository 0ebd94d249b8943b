"""The user's jobs that can be entered, and what one holds on a node."""

import re
from typing import NamedTuple

from gputui.model import releases
from gputui.model.errors import InputError, SlurmError
from gputui.model.job import JobId
from gputui.slurm import queries
from gputui.slurm.records import fields_of
from gputui.syntax import hostlist
from gputui.syntax.gres import Item, listed_gres

_NODE_LINE = re.compile(r"(?m)^\s+Nodes=(\S+) CPU_IDs=\S* Mem=\d+ GRES=(\S*)")
_FIELDS = ("JobArrayID", "JobID", "State", "Cluster", "Name")


class OwnJob(NamedTuple):
    id: JobId
    raw_id: str  # its SLURM_JOB_ID
    state: str
    cluster_name: str
    name: str

    @property
    def number(self) -> str:  # INTERIM: use raw_id
        return self.raw_id


class Allocation(NamedTuple):
    number: str  # as srun takes it: an array's task has its own, and a heterogeneous job's part has its leader's
    het_group: str | None
    node: str
    gres: tuple[Item, ...]
    asked_types: frozenset[str]  # of those GRES, the types that the job's request names
    nodes: tuple[str, ...]  # all of the job's
    is_batch: bool


def own_jobs(cluster: str | None, timeout: float = 0) -> list[OwnJob]:
    columns = ",".join(f"{field}:{queries.SEPARATOR}" for field in _FIELDS)
    argv = ["squeue", "-a", "-h", f"--user={queries.user_name()}", "-O", columns]
    result = queries.ask(argv, cluster, timeout).result()
    if not result.ok:
        raise SlurmError(f"your jobs could not be read: {result.complaint}")
    rows = (line.split(queries.SEPARATOR) for line in result.out.split("\n"))
    return [
        OwnJob(JobId(row[0]), *row[1 : len(_FIELDS)]) for row in rows if len(row) >= len(_FIELDS) and row[1].isdecimal()
    ]


def allocation_of(job_id: str, cluster: str | None, node: str = "") -> Allocation:
    """On that node, or else on the job's first."""
    result = queries.ask(["scontrol", "-d", "show", "job", job_id], cluster).result()
    if not result.ok:
        raise SlurmError(f"job {job_id}: {result.complaint}")
    record = result.out.partition("\n\nJobId=")[0]
    heading, _, body = record.partition("\n")
    ids, fields = fields_of(heading.partition(" JobName=")[0]), fields_of(body)
    gres_on = {name: gres for names, gres in _NODE_LINE.findall(body) for name in hostlist.expand(names)}
    if fields.get("JobState") != "RUNNING":
        raise InputError(f"job {job_id} is not running, and only a running job has a shell")
    if not gres_on or "JobId" not in ids:
        raise SlurmError(f"scontrol does not say what job {job_id} holds")
    node = node or next(iter(gres_on))
    if node not in gres_on:
        raise InputError(f"job {job_id} runs on {hostlist.compress(list(gres_on))}, and not on {node}")
    held = tuple(item for item in listed_gres(gres_on[node]) if item.count)
    asked = re.split("[,:=]", ",".join(value for name, value in fields.items() if name.startswith("TresPer")))
    return Allocation(
        ids.get("HetJobId", ids["JobId"]),
        ids.get("HetJobOffset"),
        node,
        held,
        frozenset(item.type for item in held if item.type and item.type in asked),
        tuple(gres_on),
        fields.get("BatchFlag") != "0",
    )


def variables_on(host: str, job_id: str) -> dict[str, str]:
    """Some of those that a step of the job would have on that host. Empty where Slurm does not say."""
    try:
        held = allocation_of(job_id, None)
        nodes = hostlist.compress(held.nodes)
        listing = queries.ask(["scontrol", "-o", "show", "node", nodes]).result().out
        hosts = dict(re.findall(r"(?m)^NodeName=(\S+) .*?\bNodeHostName=(\S+)", listing))
        here = [node for node in held.nodes if host in (node.partition(".")[0], hosts.get(node, "").partition(".")[0])]
        if not here:
            return {"SLURM_JOB_NODELIST": nodes}
        gres = (held if held.node == here[0] else allocation_of(job_id, None, here[0])).gres
    except (InputError, SlurmError) as error:
        return {"SLURM_JOB_ID": ""} if isinstance(error, InputError) or "Invalid job id" in str(error) else {}
    gpus = sum(item.count for item in gres if item.name == "gpu") or int(any(item.name == "shard" for item in gres))
    return {"SLURMD_NODENAME": here[0], "SLURM_GPUS_ON_NODE": str(gpus)}


def srun_in(held: Allocation, cluster: str | None) -> list[str]:
    """How a step in that job begins."""
    where = [f"--clusters={cluster}"] if cluster else []
    part = [f"--het-group={held.het_group}"] if held.het_group else []
    return ["srun", *where, f"--jobid={held.number}", *part, "--overlap"]


def overlap_shares_gpus() -> bool:
    """Before 22.05 it shares only CPUs, and a step would wait for the GPUs and the memory that another holds."""
    found = re.search(r"(\d+)\.(\d+)", queries.ask(["scontrol", "--version"]).result().out)
    return not found or (int(found[1]), int(found[2])) in releases.OVERLAP_SHARES_GPUS


def steps_in(job_id: str, cluster: str | None) -> list[str] | None:
    """The ids of those that srun started and that still run. None: Slurm did not say.

    Not from squeue, which lists none of them where a node manages the job's steps (enable_stepmgr).
    """
    result = queries.ask(["scontrol", "-o", "show", "step", job_id], cluster).result()
    if not result.ok and not re.search("(?i)job step .* not found", result.out + result.err):
        return None
    return re.findall(r"(?m)^StepId=(\S+\.(?:\d+|interactive)) ", result.out)
