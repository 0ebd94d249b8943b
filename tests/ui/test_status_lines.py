"""The frame around the tabs: the title, the notice and the keys."""

from types import SimpleNamespace

import pytest

from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form.estimates import Estimates
from gputui.ui.form.opening import Notice, Opening, on_last_request
from gputui.ui.frame import _freshness, _job_counts, _most_pressing
from gputui.ui.key_rules import offered_keys, unavailable
from gputui.ui.main_screen import first_state
from gputui.ui.state import JobsState, Store
from gputui.ui.text import BADGES, URGENT
from tests.support import BUSY, RECORDED
from tests.ui.test_jobs_panels import job
from tests.ui.user import on_screen, screen

ORIGIN = ClusterSource(str(BUSY))


@pytest.fixture
def state():
    return first_state(ORIGIN, None, None, "new")


@pytest.fixture
def store(state):
    return Store(SimpleNamespace(return_value=None), state)


@pytest.fixture
def freshness(monkeypatch):
    """The words and the style for a live reading of that age."""

    def of(age, *, trouble="", is_reading=False, missing=()):
        monkeypatch.setattr("gputui.ui.frame.time", SimpleNamespace(time=lambda: 5000 + age))
        reading = SimpleNamespace(origin=ClusterSource(), cluster=SimpleNamespace(now=5000, missing=missing))
        shown = _freshness(
            SimpleNamespace(draft=SimpleNamespace(reading=reading), trouble=trouble, is_reading=is_reading)
        )
        return shown.plain.strip(), shown.spans[0].style

    return of


@pytest.mark.parametrize(
    ("age", "words"), [(9, "just now"), (10, "10 s ago"), (59, "50 s ago"), (60, "1 min ago"), (119, "1 min ago")]
)
def test_the_age_of_a_reading_is_rounded_down(freshness, age, words):
    assert freshness(age) == (words, "dim")


def test_a_reading_is_stale_after_three_minutes_and_at_once_when_the_next_has_failed(freshness):
    assert freshness(180) == ("3 min ago", "dim")
    assert freshness(181) == ("STALE: read 3 min ago; F5", BADGES["waits"])
    assert freshness(20, trouble="down") == ("STALE: read 20 s ago; F5", BADGES["never"])


def test_limits_are_said_to_be_loading_only_while_they_are_missing_and_being_read(freshness):
    assert freshness(0, is_reading=True, missing=("qos",))[0] == "limits still loading…"
    assert freshness(0, is_reading=True)[0] == freshness(0, missing=("qos",))[0] == "just now"


def test_the_tab_counts_running_jobs_from_the_queue_until_they_have_been_listed(state):
    rows = tuple(map(job, ("RUNNING", "RUNNING", "PENDING", "FAILED")))
    lists = (JobsState(), JobsState(()), JobsState(rows), JobsState(rows, unseen_failures=frozenset("123")))
    assert [_job_counts(state._replace(jobs=jobs)).plain for jobs in lists] == [" ●1", "", " ●2", " ●2 ✗3"]


def test_jobs_that_wait_are_not_counted_as_running():
    state = first_state(ClusterSource(str(RECORDED / "chains")), None, None, "new")
    assert _job_counts(state).plain == " ●3"  # a job, and two arrays with two running tasks each


def test_a_notice_comes_before_a_hint_and_that_before_what_is_still_wrong(state, monkeypatch):
    monkeypatch.setattr("gputui.ui.frame.standing_notice", lambda _: "a rule")
    troubled = state._replace(notice=Notice(), trouble="down")
    assert _most_pressing(troubled._replace(notice=Notice("no", True)), "hint") == ("no", URGENT)
    assert _most_pressing(troubled._replace(notice=Notice("saved")), "hint") == ("saved", "bold")
    assert _most_pressing(troubled, "hint") == ("hint", "")
    assert _most_pressing(troubled, "") == ("down", URGENT)
    assert [_most_pressing(troubled._replace(trouble="", tab=tab), "")[0] for tab in ("new", "jobs")] == ["a rule", ""]


@pytest.mark.parametrize(("tab", "urgent", "words"), [("new", False, "hi"), ("jobs", False, ""), ("jobs", True, "hi")])
def test_the_jobs_tab_opens_without_a_remark_on_the_request_unless_it_is_urgent(tab, urgent, words):
    def opener(reading):
        return Opening(on_last_request(reading).draft, Notice("hi", urgent))

    assert first_state(ORIGIN, None, opener, tab).notice.text == words


def test_enter_prints_where_stdout_is_captured(state):
    assert unavailable(state) & {"launch", "launch_prints"} == {"launch_prints"}
    assert unavailable(state._replace(prints=True)) & {"launch", "launch_prints"} == {"launch"}


def test_the_footer_offers_a_fix_only_where_one_is_shown_and_no_launch_while_a_field_cannot_be_read(state):
    def labels(state):
        return " ".join(key.label for key in offered_keys(state, "other"))

    fixable = state._replace(estimates=Estimates(fixes=("a fix",)))
    assert labels(state) == "Launch Copy Print Commands Help Quit"
    assert labels(fixable) == "Launch Copy Print Fix Commands Help Quit"
    assert labels(fixable._replace(draft=state.draft.typed("cpus", "x"))) == "Commands Help Quit"


@on_screen
async def test_a_tabs_key_stays_on_its_tab_and_a_field_hides_the_keys_that_it_takes_as_text(replay):
    replay.shows("train running")
    async with screen(snapshot=None) as user:
        await user.press("f8", "f8")
        assert user.state.tab == "cluster"
        await user.press("f4", "f4")
        assert user.row("F1 Help") == "Enter Show s Shell c Cancel l Load ^P Commands F1 Help Esc Back"
        await user.press("/")
        assert user.row("F1 Help") == "Enter Done ^P Commands F1 Help Esc Back"
        await user.press("enter", "enter")
        assert user.row("F1 Help").startswith("s Shell c Cancel l Load / Search")


@on_screen
async def test_keys_that_come_with_the_first_visit_of_a_tab_find_it_laid_out():
    async with screen(size=(80, 20)) as user:
        await user.press("f8", "tab", "end")
        await user.pilot.pause()
        assert user.app.focused.scroll_y == user.app.focused.max_scroll_y > 0


def test_an_edit_drops_the_notice_and_the_estimates_but_for_the_cards_columns(store):
    columns = Estimates(on_cards={None: "soon"}, queued={"a100": 2})
    store.update(estimates=columns._replace(is_forecast=True, fixes=()), fix_at=2, notice=Notice("old"))
    store.edit(store.state.draft)
    assert (store.state.estimates, store.state.fix_at, store.state.notice) == (columns, 0, Notice())
    store.edit(store.state.draft, Notice("new"))
    assert store.state.notice == Notice("new")


def test_another_request_opens_on_the_form_with_nothing_of_the_last(store):
    store.update(tab="jobs", page="script", is_unfolded=True, ported=("a change",), fix_at=1)
    store.open(Opening(store.state.draft, Notice("Opened")))
    now = store.state
    assert (now.tab, now.page, now.is_unfolded, now.ported, now.fix_at) == ("new", "form", False, (), 0)
    assert now.notice == Notice("Opened")


def test_the_lines_for_afterwards_keep_their_order(store):
    store.note("first")
    store.note("second")
    assert store.state.notes == ("first", "second")


@on_screen
async def test_only_an_urgent_notice_takes_rows_from_the_form():
    async with screen(size=(80, 19)) as user:
        store = user.app.main.store
        for urgent, rows in ((False, 1), (True, 3)):
            store.tell("remark " * 60, urgent=urgent)
            await user.idle()
            await user.pilot.pause()
            shown = [row.strip() for row in user.text.splitlines() if "remark" in row]
            assert len(shown) == rows and shown[-1].endswith("remark … (F1)")


@on_screen
async def test_the_brackets_go_round_the_tabs_and_the_keys_follow():
    async with screen() as user:
        for key, tab in ("]", "jobs"), ("]", "cluster"), ("]", "new"), ("[", "cluster"):
            await user.press(key)
            assert user.state.tab == tab
        await user.comes_to_see("Enter Use card ^P Commands F1 Help Esc Back")
        await user.resize(70, 24)
        assert user.row("gputui").endswith("F8 Cluster SNAPSHOT: launches nothing")


@on_screen
async def test_the_first_key_after_ten_idle_minutes_has_the_cluster_read_again(monkeypatch):
    async with screen() as user:
        main, readings = user.app.main, []
        monkeypatch.setattr(main.refresher, "read_again", lambda: readings.append("read"))
        for idle_for, count in ((480, 0), (601, 1), (0, 1)):
            main.store.last_touched -= idle_for
            await user.press("left_shift")
            assert len(readings) == count


@pytest.mark.parametrize(
    ("job_id", "submitted", "status"),
    [(None, (), 130), (None, ("7",), 0), ("", (), 0)],
    ids=["idle", "used", "watched"],
)
@on_screen
async def test_ctrl_c_is_a_success_after_a_submission_or_a_look_at_the_jobs(job_id, submitted, status):
    async with screen(job_id=job_id) as user:
        user.app.main.store.update(submitted=frozenset(submitted))
        assert (await user.leaves("ctrl+c")).status == status
