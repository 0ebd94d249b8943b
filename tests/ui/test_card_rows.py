"""What is worked out for a draft after its verdict: the rows of the cards, the wait, and the soonest choice."""

from types import SimpleNamespace

import pytest

from gputui.flow.load import load
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form.estimates import (
    FORECAST_STEPS,
    QUICK_STEPS,
    Estimates,
    StartOnCard,
    is_foreign_script,
    soonest_draft,
)
from tests.support import BUSY, DEMO
from tests.ui.test_draft import card, draft_of, on, reading_of


def estimated(draft, steps, estimates=None):
    estimates = estimates or Estimates()
    for step in steps:
        estimates = step(draft, estimates)
    return estimates


def start(outcome):
    """A number is a wait of that length."""
    if isinstance(outcome, str):
        return StartOnCard(SimpleNamespace(outcome=outcome))
    return StartOnCard(SimpleNamespace(outcome="waits"), SimpleNamespace(likely=outcome))


@pytest.mark.parametrize(
    ("one", "other", "is_before"),
    [(100, 201, True), (100, 200, False), (201, 100, False), (100, "waits", False), ("starts", 100, True),
     ("starts", "never", True), ("starts", "starts", False), ("starts", "unknown", False), (100, "never", False)],
)  # fmt: skip
def test_a_card_is_clearly_sooner_if_it_starts_now_or_waits_less_than_half_as_long(one, other, is_before):
    assert start(one).is_clearly_before(start(other)) == is_before


def test_each_card_has_the_verdict_of_choosing_it_and_its_queue():
    draft = draft_of("-G3", BUSY)
    estimates = estimated(draft, QUICK_STEPS)
    rtx, t4 = (card(draft, name).key for name in ("RTX 2080", "T4"))
    assert [estimates.on_cards[key].verdict.outcome for key in (None, rtx, t4)] == ["starts", "starts", "never"]
    assert (estimates.queued[t4], sum(estimates.queued.values())) == (0, 4)
    assert not any(key and "h100" in (key.type or "") for key in estimates.on_cards)  # another account's


def test_a_cards_wait_stays_only_while_its_request_and_its_outcome_are_the_same():
    draft = draft_of("--gres=gpu:t4:1 -c2 --mem=8G", BUSY)
    t4, estimates = card(draft, "T4").key, estimated(draft, (*QUICK_STEPS, *FORECAST_STEPS))
    assert estimates.is_forecast and estimates.wait.likely > 0 and estimates.fixes and not estimates.needs_porting
    assert estimates.on_cards[t4].wait.likely > 0 and estimates.on_cards[None].verdict.outcome == "starts"
    later = (draft.typed("preset", "x"), draft.typed("cpus", "3"), draft.reloaded(reading_of()))
    waits = [estimated(one, QUICK_STEPS, estimates).on_cards[t4].wait for one in later]
    assert waits == [estimates.on_cards[t4].wait, None, None]


def test_the_forecast_moves_no_request_that_starts_or_that_names_its_card():
    for draft in (draft_of(snapshot=BUSY), on(draft_of("-p gpu", BUSY), "T4")):
        assert soonest_draft(draft) is draft


def test_the_card_that_the_forecast_chose_stays_through_a_reading_but_not_through_an_edit():
    reading = load(ClusterSource(str(DEMO)))
    draft = draft_of("--vram 40 -G4 -t 12:00:00", reading=reading)
    soonest = soonest_draft(draft)
    assert soonest.is_soonest and not soonest.runs_the_same_as(draft) and soonest.choices == draft.choices
    again = soonest.reloaded(reading)
    assert again.is_soonest and again.runs_the_same_as(soonest)
    assert not soonest.typed("name", "x").is_soonest
    unreadable = draft.typed("cpus", "x")
    assert soonest_draft(unreadable) is unreadable


def test_only_an_opened_script_is_offered_porting(script):
    assert not is_foreign_script(draft_of("-p far-away --gres=gpu:h200:1"))
    assert not is_foreign_script(draft_of(script("-G 1").name))
    foreign = draft_of(script(base="-p far-away --gres=gpu:h200:1").name)
    assert estimated(foreign, FORECAST_STEPS).needs_porting
