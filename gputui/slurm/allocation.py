"""Asks Slurm which jobs of the user's can be entered, and what one holds on a node."""

import re
from typing import NamedTuple

from gputui.model import releases
from gputui.model.errors import InputError, SlurmError
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from gputui.slurm import queries
from gputui.slurm.records import fields_of
from gputui.syntax import hostlist
from gputui.syntax.gres import GresItem, listed_gres

_NODE_LINE = re.compile(r"(?m)^\s+Nodes=(\S+) CPU_IDs=\S* Mem=(\d+) GRES=(\S*)")
METERS_NAME = "gputui-meters"  # of the step that measures a job
_FIELDS = ("JobArrayID", "JobID", "State", "Cluster", "Name")


class Allocation(NamedTuple):
    """What a running job holds on one of its nodes."""

    number: str  # as srun takes it: an array's task has its own, and a heterogeneous job's part has its leader's
    het_group: str | None
    node: str
    gres: tuple[GresItem, ...]
    asked_types: frozenset[str]  # of those GRES, the types that the job's request names
    nodes: tuple[str, ...]  # all of the job's
    is_batch: bool
    gres_by_node: tuple[tuple[GresItem, ...], ...] = ()
    memory: int = 0  # MiB on all its nodes; 0 where Slurm does not share it out


def own_jobs(cluster: str | None, timeout: float = 0) -> list[JobRecord]:
    """The user's jobs in the queue, with only their ids, names and states. It needs no reading of the cluster."""
    columns = ",".join(f"{field}:{queries.SEPARATOR}" for field in _FIELDS)
    argv = ["squeue", "-a", "-h", f"--user={queries.user_name()}", "-O", columns]
    result = queries.ask(argv, cluster, timeout).result()
    if not result.ok:
        raise SlurmError(f"your jobs could not be read: {result.complaint}")
    rows = (line.split(queries.SEPARATOR)[: len(_FIELDS)] for line in result.out.split("\n"))
    complete = (row for row in rows if len(row) == len(_FIELDS) and row[1].isdecimal())
    return [
        JobRecord(JobId(job_id), raw_id, name, state, cluster_name=cluster_name)
        for job_id, raw_id, state, cluster_name, name in complete
    ]


def allocation_of(job_id: str, cluster: str | None, node: str = "") -> Allocation:
    """What a running job holds on that node, or else on its first."""
    result = queries.ask(["scontrol", "-d", "show", "job", job_id], cluster).result()
    if not result.ok:
        raise SlurmError(f"job {job_id}: {result.complaint}")
    record = result.out.partition("\n\nJobId=")[0]
    heading, _, body = record.partition("\n")
    ids, fields = fields_of(heading.partition(" JobName=")[0]), fields_of(body)
    shares = [(name, mib, gres) for names, mib, gres in _NODE_LINE.findall(body) for name in hostlist.expand(names)]
    gres_on = {name: tuple(item for item in listed_gres(gres) if item.count) for name, _, gres in shares}
    if fields.get("JobState") != "RUNNING":
        raise InputError(f"job {job_id} is not running, and only a running job has a shell")
    if not gres_on or "JobId" not in ids:
        raise SlurmError(f"scontrol does not say what job {job_id} holds")
    node = node or next(iter(gres_on))
    if node not in gres_on:
        raise InputError(f"job {job_id} runs on {hostlist.compress(list(gres_on))}, and not on {node}")
    held = gres_on[node]
    asked = re.split("[,:=]", ",".join(value for name, value in fields.items() if name.startswith("TresPer")))
    return Allocation(
        ids.get("HetJobId", ids["JobId"]),
        ids.get("HetJobOffset"),
        node,
        held,
        frozenset(item.type for item in held if item.type and item.type in asked),
        tuple(gres_on),
        fields.get("BatchFlag") != "0",
        tuple(gres_on.values()),
        sum(int(mib) for _, mib, _ in shares),
    )


def variables_on(host: str, job_id: str) -> dict[str, str]:
    """Some of the SLURM_ variables that a step of the job would have on that host. Empty where Slurm does not say."""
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
    """The first words of an srun that starts a step in that job."""
    where = [f"--clusters={cluster}"] if cluster else []
    part = [f"--het-group={held.het_group}"] if held.het_group else []
    return ["srun", *where, f"--jobid={held.number}", *part, "--overlap"]


def overlap_shares_gpus() -> bool:
    """Whether `srun --overlap` shares GPUs and memory. Before 22.05 a step would wait for those of another."""
    release = releases.read_release(queries.ask(["scontrol", "--version"]).result().out)
    return release is None or release in releases.OVERLAP_SHARES_GPUS


def steps_in(job_id: str, cluster: str | None) -> list[str] | None:
    """The ids of the steps that srun started and that still run, but for the meters. None if Slurm does not say.

    It does not ask squeue, which lists none of them where a node manages the job's steps (enable_stepmgr).
    """
    result = queries.ask(["scontrol", "-o", "show", "step", job_id], cluster).result()
    if not result.ok and not re.search("(?i)job step .* not found", result.out + result.err):
        return None
    return re.findall(rf"(?m)^StepId=(\S+\.(?:\d+|interactive)) (?!.*\bName={METERS_NAME} )", result.out)
