"""Why no node of a partition could ever hold a job, with the numbers."""

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster
from gputui.gpus.kinds import with_card_name
from gputui.model.codes import Code
from gputui.model.findings import Message, NodeNames, fact
from gputui.model.format import amount, listed, resource_noun, size
from gputui.model.node import SHARED_GRES, Hardware
from gputui.model.request import Request
from gputui.syntax.hostlist import nodes_are, nodes_have, where
from gputui.verdict.allocation import max_cpus_per_node
from gputui.verdict.effective import EffectiveRequest
from gputui.verdict.eligible import EligibleNodes
from gputui.verdict.result import Cause, Misfit, NodeGroup, Shortfall, nodes_of, options_behind, refusal


def why_unplaced(
    cluster: Cluster,
    request: Request,
    effective: EffectiveRequest,
    eligible: EligibleNodes,
    groups: list[NodeGroup],
    misfits: list[Misfit],
) -> list[Cause]:
    """Why the job does not fit on the empty partition. `groups` can each hold a share of it, and `misfits` cannot."""
    topology, partition, required = cluster.topology, effective.partition.name, eligible.required
    suitable = members = topology.in_partition[partition]
    if required & ~members:
        message = _not_in_partition(topology.few_names(required & ~members), _name_of(effective))
        return [refusal(Code.NO_SUCH_NODE, message, "nodelist", "partition")]
    for gres in effective.resources.gres:
        having = topology.having(gres.name, gres.type)
        if not having & members:
            others, resource = _partitions_with(cluster, having), with_card_name(gres.resource, topology.kinds)
            message = _gres_is_elsewhere(_name_of(effective), "partition" in request, resource, others)
            return [refusal(Code.NO_GPU_HERE, message, "partition", gres.option)]
        suitable &= having
    if not suitable & eligible.nodes or required & ~(eligible.nodes & suitable):
        return [_all_ruled_out(request, effective, required)]

    able = nodes_of(groups)
    must_use_misfit = required & ~able
    telling = [misfit for misfit in misfits if misfit.nodes & suitable]
    if must_use_misfit:
        telling = [misfit for misfit in telling if misfit.nodes & required]
    causes = _too_small(cluster, request, effective, telling) if telling else []
    if able and not must_use_misfit:
        return [_too_few(cluster, effective, able, causes)]
    return causes or [refusal(Code.NO_SUCH_NODE, f"{_name_of(effective)} has no node for it", "partition")]


def _name_of(effective: EffectiveRequest) -> str:
    return effective.partition.name or "the cluster"


@fact
def _not_in_partition(nodes: NodeNames, partition: str) -> str:
    return f"{nodes_are(nodes)} not in {partition}"


def _partitions_with(cluster: Cluster, nodes: NodeSet) -> tuple[str, ...]:
    """The partitions that have any of these nodes. Those that the site hides count only if there is no other."""
    names = tuple(name for name, members in cluster.topology.in_partition.items() if members & nodes)
    return tuple(name for name in names if name not in cluster.site.hidden_partitions) or names


@fact
def _gres_is_elsewhere(partition: str, was_named: bool, resource: str, others: tuple[str, ...]) -> str:
    which = partition if was_named else f"the default partition {partition}"
    return f"{which} has no {resource_noun(resource)}s; they are in {listed(others, most=4)}"


def _all_ruled_out(request: Request, effective: EffectiveRequest, required: NodeSet) -> Cause:
    option = request.first_of("nodelist" if required else "", "constraint", "exclude", "nodelist") or "partition"
    wanted = "such a GPU" if effective.resources.gpu else "room"
    message = f"no node in {_name_of(effective)} both has {wanted} and suits --{option}={request.get(option)}"
    return refusal(Code.NO_SUCH_NODE, message, option, "constraint", "exclude")


def _too_few(cluster: Cluster, effective: EffectiveRequest, able: NodeSet, too_small: list[Cause]) -> Cause:
    """The cause if some nodes can hold a share of the job. What the others lack gives further ways out."""
    needed, partition = effective.min_nodes, _name_of(effective)
    message: Message = f"the nodes of {partition} cannot be combined as --constraint demands"
    if able.bit_count() < needed:
        message = _too_few_able_nodes(needed, cluster.topology.few_names(able), partition)
    others = (short for cause in too_small for short in cause.shortfalls)
    shortfalls = (Shortfall("node", needed, able.bit_count()), *others)
    return refusal(Code.TOO_FEW_NODES, message, "nodes", "constraint", shortfalls=shortfalls)


@fact
def _too_few_able_nodes(needed: int, nodes: NodeNames, partition: str) -> str:
    return f"it needs {needed} nodes, and only {where(nodes)} in {partition} can hold a part"


def _too_small(cluster: Cluster, request: Request, effective: EffectiveRequest, misfits: list[Misfit]) -> list[Cause]:
    """A cause for each thing that the closest nodes lack. The other nodes' shortfalls remain as ways out."""

    def distance(misfit: Misfit) -> tuple[int, float]:
        return len(misfit.short), -sum(short.allowed / short.asked for short in misfit.short)

    closest = min(misfits, key=distance)
    nodes = cluster.topology.few_names(union(misfit.nodes for misfit in misfits if misfit.short == closest.short))
    causes = []
    for short in closest.short:
        others = (other for misfit in misfits for other in misfit.short if other.resource == short.resource)
        named = short._replace(resource=with_card_name(short.resource, cluster.topology.kinds))
        code, message = _lack(request, effective, closest.hardware, nodes, named)
        shortfalls = tuple(dict.fromkeys([short, *sorted(others, key=lambda other: -other.allowed / other.asked)]))
        causes.append(refusal(code, message, *options_behind(short.resource), shortfalls=shortfalls))
    return causes


def _lack(
    request: Request, effective: EffectiveRequest, hardware: Hardware, nodes: NodeNames, short: Shortfall
) -> tuple[Code, Message]:
    """The code and the sentence for one thing that these nodes lack."""
    on_each = " on each node" if effective.min_nodes > 1 else ""
    if short.resource == "mem":
        return Code.TOO_MUCH_MEMORY, _lacks_memory(_memory_origin(request, effective, short), short, on_each, nodes)
    if short.resource == "cpu":
        asked_per_task = effective.resources.cpus_per_task or 1
        is_raised = effective.memory_cpus > short.allowed or effective.cpus_per_task > asked_per_task
        wording = memory_takes_too_many_cpus if is_raised else _lacks_cpus
        return Code.TOO_MANY_CPUS, wording(short.asked, on_each, _cpu_bound(effective, hardware, nodes, short.allowed))
    if short.resource.removeprefix("gres/").partition(":")[0] in SHARED_GRES:
        return Code.TOO_MANY_GPUS, _lacks_shares(short)
    if short.resource.startswith("gres/"):
        return Code.TOO_MANY_GPUS, _lacks_gres(short, nodes)
    return Code.NO_SUCH_NODE, (_lacks_disk if short.resource == "tmp" else _lacks_sockets)(short, nodes)


def _memory_origin(request: Request, effective: EffectiveRequest, short: Shortfall) -> str:
    memory, written = effective.memory, request.get("mem")
    if effective.default_memory_per_gpu and not (memory and memory.mib and short.asked % memory.mib == 0):
        return "DefMemPerGPU demands"
    return "the memory comes to" if written is None else f"{written} is"


def _cpu_bound(effective: EffectiveRequest, hardware: Hardware, nodes: NodeNames, cpus: int) -> Message:
    """Says what allows only so many CPUs."""
    if cpus == max_cpus_per_node(effective, hardware):
        return f"{effective.partition.name} allows {cpus} on a node"
    if effective.unit == "socket" and hardware.kept_cpus:
        return _nodes_have_cpus(nodes, cpus, " in whole sockets")
    return _nodes_have_cpus(nodes, cpus, " beside the GPUs (enforce-binding)" if cpus < hardware.cpus else "")


@fact
def _nodes_have_cpus(nodes: NodeNames, cpus: int, which: str) -> str:
    return f"{nodes_have(nodes)} {cpus}{which}"


@fact
def _lacks_cpus(asked: int, on_each: str, bound: Message) -> str:
    return f"it takes {asked} CPUs{on_each}; {bound}"


@fact
def memory_takes_too_many_cpus(asked: int, on_each: str, bound: Message) -> str:
    return f"it takes {asked} CPUs{on_each} to cover its memory (MaxMemPerCPU); {bound}"


@fact
def _lacks_memory(origin: str, short: Shortfall, on_each: str, nodes: NodeNames) -> str:
    return f"{origin} {short.asked:,} MiB{on_each}; {nodes_have(nodes)} {short.allowed:,}"


@fact
def _lacks_gres(short: Shortfall, nodes: NodeNames) -> str:
    return f"it takes {amount(short.resource, short.asked)} on one node; {nodes_have(nodes)} {short.allowed}"


@fact
def _lacks_shares(short: Shortfall) -> str:
    asked = amount(short.resource, short.asked)
    return f"it takes {asked} on one node; one GPU, which all must come from, has {short.allowed}"


@fact
def _lacks_disk(short: Shortfall, nodes: NodeNames) -> str:
    return f"--tmp asks for {size(short.asked)}; {nodes_have(nodes)} {size(short.allowed)}"


@fact
def _lacks_sockets(short: Shortfall, nodes: NodeNames) -> str:
    return f"--sockets-per-node asks for {short.asked}; {nodes_have(nodes)} {short.allowed}"
