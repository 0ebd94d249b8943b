"""Why no node of a partition could ever hold a job, with the numbers."""

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.findings import Message, NodeNames, Said
from gputui.model.node import SHARED_GRES, Hardware
from gputui.model.request import Request
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.verdict.allocation import max_cpus_per_node
from gputui.verdict.effective import EffectiveRequest
from gputui.verdict.eligible import EligibleNodes
from gputui.verdict.result import Cause, Misfit, NodeGroup, OfKind, Shortfall, nodes_of, refusal


def why_unplaced(
    cluster: Cluster,
    request: Request,
    effective: EffectiveRequest,
    eligible: EligibleNodes,
    groups: list[NodeGroup],
    misfits: list[Misfit],
) -> list[Cause]:
    topology, partition, required = cluster.topology, effective.partition.name, eligible.required
    suitable = members = topology.in_partition[partition]
    if required & ~members:
        fact = Said("nodes-not-in-partition", nodes=topology.few_names(required & ~members), partition=partition)
        return [refusal(Code.NO_SUCH_NODE, fact, "nodelist", "partition")]
    for gres in effective.resources.gres:
        having = topology.having(gres.name, gres.type)
        if not having & members:
            others = tuple(other for other, nodes in topology.in_partition.items() if nodes & having)
            others = tuple(other for other in others if other not in cluster.site.hidden_partitions) or others
            named = "partition" in request
            fact = Said("gres-is-elsewhere", partition=partition, named=named, resource=gres.resource, others=others)
            return [refusal(Code.NO_GPU_HERE, fact, "partition", gres.option)]
        suitable &= having
    if not suitable & eligible.nodes or required & ~(eligible.nodes & suitable):
        option = request.first_of("nodelist" if required else "", "constraint", "exclude", "nodelist") or "partition"
        wants_gpu = bool(effective.resources.gpu)
        fact = Said("no-node-suits", partition=partition, wants_gpu=wants_gpu, option=option, value=request.get(option))
        return [refusal(Code.NO_SUCH_NODE, fact, option, "constraint", "exclude")]

    able = nodes_of(groups)
    required_misfit = required & ~able
    telling = [
        misfit for misfit in misfits if misfit.nodes & suitable and (misfit.nodes & required or not required_misfit)
    ]
    causes = _short_of(cluster, request, effective, telling) if telling else []
    if able and not required_misfit:
        needed = effective.min_nodes
        fact = Said("too-few-able-nodes", needed=needed, nodes=topology.few_names(able), partition=partition)
        if able.bit_count() >= needed:
            fact = Said("constraint-uncombinable", partition=partition)
        shortfalls = (
            Shortfall("node", needed, able.bit_count()),
            *(short for cause in causes for short in cause.shortfalls),
        )
        return [refusal(Code.TOO_FEW_NODES, fact, "nodes", "constraint", shortfalls=shortfalls)]
    return causes or [refusal(Code.NO_SUCH_NODE, Said("no-node-at-all", partition=partition), "partition")]


def _short_of(cluster: Cluster, request: Request, effective: EffectiveRequest, misfits: list[Misfit]) -> list[Cause]:
    """Told of the nodes that come closest; the other nodes' shortfalls remain as ways out."""

    def distance(misfit: Misfit) -> tuple[int, float]:
        return len(misfit.short), -sum(short.allowed / short.asked for short in misfit.short)

    closest = min(misfits, key=distance)
    nodes = cluster.topology.few_names(union(misfit.nodes for misfit in misfits if misfit.short == closest.short))
    causes = []
    for short in closest.short:
        others = (other for misfit in misfits for other in misfit.short if other.resource == short.resource)
        code, fact = _code_and_fact(request, effective, closest.hardware, nodes, short)
        shortfalls = tuple(dict.fromkeys([short, *sorted(others, key=lambda other: -other.allowed / other.asked)]))
        causes.append(refusal(code, fact, *options_behind(short.resource), shortfalls=shortfalls))
    return causes


def _code_and_fact(
    request: Request, effective: EffectiveRequest, hardware: Hardware, nodes: NodeNames, short: Shortfall
) -> tuple[Code, Message]:
    (resource, asked, allowed), memory, several = short, effective.memory, effective.min_nodes > 1
    if resource == "mem":
        by_default = effective.default_memory_per_gpu and not (memory and memory.mib and asked % memory.mib == 0)
        source = Said("memory-of-gpu-default") if by_default else Said("memory-as-asked", written=request.get("mem"))
        return Code.TOO_MUCH_MEMORY, Said("node-lacks-memory", source=source, lack=short, several=several, nodes=nodes)
    if resource == "cpu":
        raised = effective.memory_cpus > allowed or effective.cpus_per_task > (effective.resources.cpus_per_task or 1)
        if allowed == max_cpus_per_node(effective, hardware):
            bound = Said("cpus-of-partition", partition=effective.partition.name, cpus=allowed)
        elif effective.unit == "socket" and hardware.kept_cpus:
            bound = Said("cpus-in-whole-sockets", nodes=nodes, cpus=allowed)
        elif allowed < hardware.cpus:
            bound = Said("cpus-beside-gpus", nodes=nodes, cpus=allowed)
        else:
            bound = Said("cpus-of-nodes", nodes=nodes, cpus=allowed)
        return Code.TOO_MANY_CPUS, Said("node-lacks-cpus", asked=asked, several=several, raised=raised, bound=bound)
    if resource.removeprefix("gres/").partition(":")[0] in SHARED_GRES:
        return Code.TOO_MANY_GPUS, Said("gpu-lacks-shares", lack=short)
    if resource.startswith("gres/"):
        return Code.TOO_MANY_GPUS, Said("node-lacks-gres", lack=short, nodes=nodes)
    if resource == "tmp":
        return Code.NO_SUCH_NODE, Said("node-lacks-tmp", lack=short, nodes=nodes)
    return Code.NO_SUCH_NODE, Said("node-lacks-sockets", lack=short, nodes=nodes)


def options_behind(resource: str) -> tuple[str, ...]:
    """The options that decide how much of a resource a job takes, likeliest first."""
    if resource.startswith("gres/"):
        return (*GPU_OPTIONS, "exclusive", "partition")
    return {
        "cpu": (*CPU_OPTIONS, *TASK_OPTIONS, "mincpus", *MEMORY_OPTIONS, "exclusive", "partition"),
        "mem": (*MEMORY_OPTIONS, "partition"),
        "node": ("nodes", "gpus", "ntasks"),
        "billing": (*GPU_OPTIONS, *CPU_OPTIONS, *MEMORY_OPTIONS),
        "tmp": ("tmp",),
        "socket": ("sockets-per-node",),
    }.get(resource, ("qos",))


memory_takes_too_many_cpus = OfKind("node-lacks-cpus", "raised")
