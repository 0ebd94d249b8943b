"""The fixes for a model that the cards asked for cannot hold: another card, or several that share it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Pause
from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import SPLITS
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.suggest.card_need import gpus_in, has_ram_for, need_for
from gputui.suggest.defaults import complete
from gputui.suggest.fixes import MOST_FIXES
from gputui.suggest.gpu_choice import Shape, gpu_item, in_one_option, with_type
from gputui.suggest.offers import Fix, MovesTo, Tradeoff, fix_to
from gputui.suggest.partitions import usable_kinds
from gputui.suggest.search import Built
from gputui.syntax.resources import parse_resources
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Verdict

_MOST_SHAPES = 6


def cards_that_hold(cluster: Cluster, choices: UserChoices, pause: Pause) -> list[Fix]:
    """The fewest GPUs of any card that hold it, and then the fewest of a card that the user chose."""
    asked = gpu_item(choices.request)
    on_any = replace(choices, request=with_type(choices.request, None), kind=None)
    bases = (on_any, choices) if choices.kind or (asked and asked.item.type) else (on_any,)
    fixes: list[Fix] = []
    for wider, built in chain.from_iterable(_fewest(cluster, base, pause) for base in bases):
        if all(built.request != fix.request for fix in fixes):
            fixes.append(_as_fix(cluster, choices.request, wider, built))
    return fixes[:MOST_FIXES]


def _fewest(cluster: Cluster, choices: UserChoices, pause: Pause) -> Iterator[tuple[UserChoices, Built]]:
    """The first request that can run; and if that waits, the first that starts now."""
    has_one = False
    for request in _with_more_gpus(cluster, choices):
        wider = replace(choices, request=request)
        built = complete(cluster, wider, pause)
        if built.verdict.outcome == "starts" or (built.verdict.outcome != "never" and not has_one):
            has_one = True
            yield wider, built
        if built.verdict.outcome == "starts":
            return


def _as_fix(cluster: Cluster, before: Request, wider: UserChoices, built: Built) -> Fix:
    """Its words have the GPUs and the card, and none of the builder's other defaults."""
    request, verdict = built
    asked, model = gpu_item(request), need_for(wider).model
    told = with_type(wider.request, asked.item.type if asked else None)
    told = told.edited({name: request.get(name) for name in ("constraint", "exclude")})
    split: list[Tradeoff] = [f"{model.gpus} GPUs, split by {model.split}"] if model and model.split else []
    kinds = _kinds_of(cluster, request, verdict)
    chosen = replace(wider, kind=kinds[0].key) if len(kinds) == 1 else replace(wider, request=told)
    return fix_to(before, told, verdict, [*split, MovesTo(tuple(kinds), None)])._replace(
        request=request, choices=chosen
    )


def _with_more_gpus(cluster: Cluster, choices: UserChoices) -> Iterator[Request]:
    """The request as it is, and then with each number of GPUs that some card needs, on the fewest nodes first."""
    yield choices.request
    need, has, asked = need_for(choices), gpus_in(choices.request), gpu_item(choices.request)
    shapes = {
        Shape(gpus // _most_on_a_node(cluster, kind, gpus), gpus)
        for kind in usable_kinds(cluster)
        for gpus in SPLITS
        if has < gpus <= kind.total and need.on(gpus).is_met_by(kind)
    }
    option = asked.option if asked and asked.option in ("gpus", "gpus-per-node") else cluster.site.gpu_option or "gres"
    for shape in sorted(shapes)[:_MOST_SHAPES]:
        request = in_one_option(choices.request, shape, option)
        yield request if shape.nodes > 1 or "nodes" in choices.request else request.edited({"nodes": None})


def _most_on_a_node(cluster: Cluster, kind: GpuKind, gpus: int) -> int:
    """A power of two, so that every node has as many."""
    most = max(hardware.count("gpu", kind.type) for hardware, _ in cluster.topology.by_hardware(kind.nodes))
    return max(split for split in (1, *SPLITS) if split <= max(1, min(most, gpus)))


def still_holds(cluster: Cluster, choices: UserChoices, before: Verdict, fix: Fix) -> bool:
    """Whether a fix that was found for another reason leaves the model its VRAM and its RAM."""
    need = need_for(choices)
    assert need.model
    loses_ram = before.outcome == "waits" and has_ram_for(need.model, before) > has_ram_for(need.model, fix.verdict)
    if not cluster.topology.has_undeclared_gpus:
        need = need.on(gpus_in(fix.request))
    kinds = _kinds_of(cluster, fix.request, fix.verdict)
    return not loses_ram and all(need.is_met_by(kind) for kind in kinds if kind.identity.sizes)


def _kinds_of(cluster: Cluster, request: Request, verdict: Verdict) -> list[GpuKind]:
    return kinds_on(cluster, parse_resources(request, cluster.config.release), verdict.capable)
