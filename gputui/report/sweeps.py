"""What is said of the card on which a sweep runs."""

from collections.abc import Iterator

from gputui.cluster.state import Cluster
from gputui.lint.guidance import are_alike
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import listed
from gputui.suggest.arrays import is_one_kind, kinds_for, needs_one_kind
from gputui.suggest.gpu_choice import gpu_item
from gputui.suggest.partitions import usable_kinds
from gputui.verdict.result import Verdict


def cards_of_a_sweep(cluster: Cluster, choices: UserChoices, verdict: Verdict) -> Iterator[Finding]:
    """Names the card that gputui chose among several, or the unlike ones that the tasks could get."""
    kinds = kinds_for(cluster, verdict)
    cards = listed((kind.label for kind in kinds), "or")
    asked = gpu_item(choices.request)
    on_offer = [kind for kind in usable_kinds(cluster) if not asked or asked.item.type in (None, kind.type)]
    if not are_alike(kinds):
        message = f"the sweep's tasks could get unlike cards, and so results that do not compare: {cards}"
        yield Finding(Code.UNLIKE_CARDS, message, options=("constraint",))
    elif kinds and is_one_kind(kinds) and needs_one_kind(choices) and not are_alike(on_offer):
        message = f"all tasks get one kind of card, so that their results compare: {cards}, which has room soonest"
        yield Finding(Code.ONE_KIND_OF_CARD, message)
