"""Reading and writing the GPUs of a request: how many, in which option, and on which cards."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.gpus.catalogue import read_name, says_something
from gputui.gpus.kinds import GpuKind
from gputui.model import format
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.node import GPU_GRES
from gputui.model.request import FLAG, Request
from gputui.syntax import hostlist
from gputui.syntax.gres import GresItem, asked_gres, names_gpus
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.values import value_fault
from gputui.verdict.effective import ceiling
from gputui.verdict.layout import layout_of

Changes = dict[str, str | None]  # options to set, or with None to remove
Suits = Callable[[GpuKind], bool]  # whether the user would take this kind of GPU
_KEEP = "\0"  # for an argument that is left as it is, where None means "no type"
_COUNT_ON_GPUS = (*GPU_OPTIONS, "cpus-per-gpu", "mem-per-gpu", "ntasks-per-gpu", "gpu-bind", "gpu-freq", "gres-flags")


class AskedGpus(NamedTuple):
    """The option that asks for GPUs, and what it asks for."""

    option: str
    item: GresItem


class Shape(NamedTuple):
    """How many GPUs a job has, on how many nodes."""

    nodes: int
    gpus: int  # on all of them

    @property
    def per_node(self) -> int:
        return ceiling(self.gpus, self.nodes)


def gpu_item(request: Request) -> AskedGpus | None:
    """The GPUs that a request asks for, in whichever option. A value that cannot be read does not count."""
    found = [
        AskedGpus(option, item)
        for option in GPU_OPTIONS
        if (value := request.get(option)) and not value_fault(option, value)
        for item in asked_gres(value, "" if option == "gres" else "gpu:")
        if item.name in GPU_GRES
    ]
    return next((asked for asked in found if asked.item.count), found[0] if found else None)


def gpus_of(resources: Resources) -> int:
    """The GPUs, or shares of one, of the whole job as it is written."""
    gpu = resources.gpu
    if not gpu:
        return 0
    layout = layout_of(resources._replace(exclusive=None))
    per_node = gpu.per_node or layout.gpus_per_node or gpu.per_socket
    return gpu.per_job or gpu.per_task * layout.tasks or per_node * layout.nodes


def shape_of(resources: Resources) -> Shape:
    """The shape of a request. Shards and MPS shares count as no GPU."""
    gpus = gpus_of(resources) if resources.gpu and resources.gpu.name == "gpu" else 0
    return Shape(layout_of(resources).nodes, gpus)


def other_gres(request: Request) -> list[str]:
    """What --gres asks for besides GPUs."""
    return [item for item in (request.get("gres") or "").split(",") if item and not names_gpus(item)]


def as_gpus(cluster: Cluster, listed: str) -> str | None:
    """Corrects a --gres that means GPUs but names no resource, as `a100:1` or `GPUs:1`. None if there is no need."""
    types = {kind.type.lower() for kind in cluster.topology.kinds if kind.type}
    items = []
    for item in listed.split(","):
        name, colon, rest = item.partition(":")
        if name.lower() in ("gpu", "gpus"):
            items.append(f"gpu{colon}{rest}")
        else:
            is_card = name.isdigit() or name.lower() in types or read_name(name).card
            items.append(f"gpu:{item}" if is_card and not cluster.topology.having(name) else item)
    return corrected if (corrected := ",".join(items)) != listed else None


def with_gpu(
    request: Request, name: str = _KEEP, type: str | None = _KEEP, count: int = 0, spelling: str | None = None
) -> Request:
    """Changes the GPUs' GRES name, type or count, in the option that the request uses or else in `spelling`."""
    old_option, old = gpu_item(request) or ("", GresItem("gpu", None, 1))
    new = GresItem(old.name if name == _KEEP else name, old.type if type == _KEEP else type, count or old.count)
    option = "gres" if new.name != "gpu" else old_option or spelling or "gres"
    changes: dict[str, str | None] = {old_option: None}
    if option == "gres":
        listed = request.get("gres") or ""
        items = [] if value_fault("gres", listed) else listed.split(",")
        others = [item for item in items if item and item.split(":")[0] not in GPU_GRES]
        changes["gres"] = ",".join([str(new), *others])
    else:
        changes[option] = str(new).removeprefix("gpu:")
    return request.edited(changes)


def with_gpu_count(request: Request, count: int) -> Request:
    """Sets the number of GPUs. With 0 the request says that it wants none, and keeps their type for later."""
    request = request.edited({"gres": None}) if (request.get("gres") or "").lower() == "none" else request
    option, item = gpu_item(request := with_gpu(request, count=count)) or ("", None)
    if count or not item:
        return request
    alone = request.edited({name: None for name in GPU_OPTIONS if name not in (option, "gres")})
    old, new = (str(one) if option == "gres" else str(one)[4:] for one in (item, item._replace(count=0)))
    return alone.edited({option: request.options[option].replace(old, new, 1)})


def without_gpus(request: Request) -> Request:
    """Drops the options that ask for GPUs, or count on them."""
    others = [item for item in other_gres(request) if item.partition(":")[0].lower() not in ("none", *GPU_GRES)]
    return request.edited(dict.fromkeys(_COUNT_ON_GPUS) | {"gres": ",".join(others) or None})


def untyped_value(option: str, count: int) -> str:
    """The value of an option that asks for so many GPUs of any type."""
    return f"gpu:{count}" if option == "gres" else str(count)


def with_type(request: Request, type: str | None) -> Request:
    """Sets the GPU type in every option, since Slurm refuses a type in one beside none in another."""
    each = (Request({name: request.options[name]}) for name in GPU_OPTIONS if name in request)
    typed = (with_gpu(alone, type=type) for alone in each if gpu_item(alone))
    return request.edited({name: value for alone in typed for name, value in alone.options.items()})


def in_one_option(request: Request, shape: Shape, option: str) -> Request:
    """Asks for this shape in one option. The GPUs' type stays, and so does what else --gres asks for."""
    asked, count = gpu_item(request), shape.gpus if option == "gpus" else shape.per_node
    others = ",".join(other_gres(request))
    bare = request.edited(dict.fromkeys(GPU_OPTIONS) | {"gres": others or None, "nodes": str(shape.nodes)})
    return with_gpu(bare, "gpu", asked.item.type if asked else None, count, option)


def restrict_to_gpu(cluster: Cluster, request: Request, kind: GpuKind, within: NodeSet, suits: Suits) -> Request:
    """Keeps a request on this kind of GPU: by its type and, where that admits unsuitable cards, by its nodes."""
    request = with_gpu(request, kind.gres, kind.type)
    kinds = [other for other in cluster.topology.kinds if other.gres == kind.gres and kind.type in (None, other.type)]
    wrong = union(other.nodes for other in kinds if not suits(other))
    right = union(other.nodes for other in kinds if suits(other) and other.type == kind.type) & ~wrong & within
    return restrict_to_nodes(cluster, request, right, wrong, within)


def restrict_to_nodes(cluster: Cluster, request: Request, right: NodeSet, wrong: NodeSet, within: NodeSet) -> Request:
    """Keeps a request off the wrong nodes: by a feature, or else by excluding those that lie `within` its reach."""
    if not wrong or not right:
        return request
    if feature := telling_features(cluster, right, wrong) or telling_features(cluster, right, wrong & within):
        given = request.get("constraint")
        if not given:
            return request.edited({"constraint": feature})
        if not wrong & within or given == feature:
            return request
        # Slurm reads from left to right, so only what is added needs parentheses.
        return request.edited({"constraint": f"{given}&({feature})" if "|" in feature else f"{given}&{feature}"})
    excluded = filter(None, (request.get("exclude"), _hostlist_of(cluster, wrong & within)))
    return request.edited({"exclude": ",".join(excluded) or None})


def on_any_of(cluster: Cluster, request: Request, within: NodeSet, suits: Suits) -> Request | None:
    """Opens a request to every suitable card on these nodes, by a constraint alone. None if no feature tells them."""
    kinds = [kind for kind in cluster.topology.kinds if kind.gres == "gpu"]
    wrong = union(kind.nodes for kind in kinds if not suits(kind)) & within
    right = union(kind.nodes for kind in kinds) & within & ~wrong
    told_apart = union(
        nodes for nodes in map(cluster.topology.with_feature, cluster.topology.features) if not nodes & wrong
    )
    features = telling_features(cluster, right & told_apart, wrong) if wrong else ""
    if not right or (wrong and not features):
        return None
    return with_gpu(request, type=None).edited({"constraint": features or None})


@remembered
def _hostlist_of(cluster: Cluster, nodes: NodeSet) -> str:
    return hostlist.compress(cluster.topology.names(nodes))


def telling_features(cluster: Cluster, right: NodeSet, wrong: NodeSet) -> str:
    """A short constraint that all of the right nodes meet and none of the wrong ones."""
    with_feature = cluster.topology.with_feature
    chosen: list[str] = []
    while right and len(chosen) < 4:
        usable = [name for name in cluster.topology.first(right).features if not with_feature(name) & wrong]
        if not usable:
            return ""
        chosen.append(max(usable, key=lambda name: ((with_feature(name) & right).bit_count(), says_something(name))))
        right &= ~with_feature(chosen[-1])
    return "" if right else "|".join(chosen)


def on_whole_nodes(cluster: Cluster, request: Request, partition: Partition, kind: GpuKind, suits: Suits) -> Request:
    """Where Slurm is told of no GPUs: asks for whole nodes of the partition with this card, or another that suits."""
    members = cluster.topology.in_partition[partition.name]
    right = members & (kind.nodes | union(other.nodes for other in cluster.topology.kinds if suits(other)))
    request = request.edited(dict.fromkeys(_COUNT_ON_GPUS) | {"nodes": request.get("nodes") or "1"})
    if partition.exclusive != "node" and cluster.config.select_type != "linear":
        request = request.edited({"exclusive": FLAG})
    return restrict_to_nodes(cluster, request, right, members & ~right, members)


def count_unknown(cluster: Cluster, asked: int, built: Request) -> Iterator[Finding]:
    """Warns where a request for several GPUs on a node has become one for whole nodes."""
    if cluster.topology.has_undeclared_gpus and not built.first_of(*GPU_OPTIONS):
        nodes = layout_of(parse_resources(built, cluster.config.release)).nodes
        if asked > nodes:
            yield Finding(
                Code.GPU_COUNT_UNKNOWN,
                f"you ask for {asked} GPUs, and get all of those on {format.count(nodes, 'node')}, which may be fewer: "
                "Slurm is not told their number. See the site's documentation, and set --nodes",
            )
