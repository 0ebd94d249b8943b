"""What happens without a key: readings of the cluster, and the news of the user's jobs."""

import asyncio
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from gputui.flow.load import load
from gputui.host import presets
from gputui.slurm import queries
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.actions.background import Refresher
from gputui.ui.form.draft import FRESH
from gputui.ui.form.opening import Notice
from gputui.ui.state import ScreenState, Store
from tests.replay.stand_ins import id_of
from tests.support import BUSY
from tests.ui.test_draft import NOTHING_HERE, draft_of
from tests.ui.user import on_screen, screen

TRAIN, BIG, LONG, SWEEP = map(id_of, ("train", "big", "long", "sweep"))


def store_of(draft):
    """A store without a screen. Its workers are plain tasks, and its timers go off only when a test calls them."""
    app = SimpleNamespace(return_value=None, tasks=[], timers=[])
    app.run_worker = lambda work, **_: app.tasks.append(asyncio.create_task(work()))
    app.set_interval = lambda seconds, tick: app.timers.append((seconds, tick))
    return Store(app, ScreenState(draft, Notice(), NOTHING_HERE))


@pytest.fixture
def live(replay):
    """Opens a store and its refresher on a live cluster."""

    def opened():
        store = store_of(draft_of("--gres=gpu:t4:1", reading=load(ClusterSource())))
        return store, Refresher(store)

    return opened


@pytest.fixture
def asked(monkeypatch):
    """The queries of each reading that has begun."""
    batches, start = [], queries.QueryBatch

    def noted(cluster, names=queries.ALL, **how):
        batches.append(tuple(names))
        return start(cluster, names, **how)

    monkeypatch.setattr(queries, "QueryBatch", noted)
    return batches


@on_screen
async def test_each_reading_asks_for_what_changes_and_for_the_next_of_the_rest(live, asked):
    _, refresher = live()
    asked.clear()
    refresher.read_again(after=600)
    assert asked == []
    for _ in range(2):
        refresher.read_again(after=0)
        refresher.read_again(after=0)  # one is under way
        await refresher.until_done()
    assert asked == [(*queries.CHANGING, name) for name in queries.STEADY[:2]]


@on_screen
async def test_a_failed_reading_keeps_the_last_until_one_succeeds(live, replay):
    store, refresher = live()
    replay.cluster_is(BUSY)
    replay.fails("scontrol .*nodes", "Unable to contact slurm controller")
    assert "Unable to contact" in await refresher.read_afresh()
    assert store.state.draft.build.verdict.outcome == "starts"
    replay.fails("scontrol .*nodes", None)
    assert await refresher.read_afresh() == store.state.trouble == ""
    assert store.state.draft.build.verdict.outcome == "waits"


@on_screen
async def test_a_query_that_always_failed_is_no_new_trouble_and_an_unwanted_reading_asks_nothing(live, replay, asked):
    replay.fails("scontrol .*assoc_mgr", "Access denied")
    _, refresher = live()
    asked.clear()
    assert (await refresher.read_afresh(lambda: False), asked) == ("", [])
    assert (await refresher.read_afresh(), asked) == ("", [queries.CHANGING])


@on_screen
async def test_slurm_is_read_about_once_a_minute_and_left_alone_when_the_user_is_away(live, asked, monkeypatch):
    store, refresher = live()
    asked.clear()
    refresher.begin(None)
    ((seconds, tick),) = store.app.timers
    tick()  # the reading is still fresh
    assert 60 <= seconds <= 75 and asked == []
    monkeypatch.setattr("gputui.ui.actions.background.REFRESH_SECONDS", 0)
    store.last_touched -= 601
    tick()
    assert asked == []
    store.last_touched += 601
    tick()
    await refresher.until_done()
    assert len(asked) == 1


def test_a_snapshot_is_never_read_again(asked):
    store = store_of(draft_of())
    refresher = Refresher(store)
    refresher.begin(None)
    refresher.read_again(after=0)
    assert (store.app.timers, asked) == ([], [])


@on_screen
async def test_the_newest_job_with_news_is_announced_once_with_the_bell(replay, monkeypatch):
    replay.shows("train held", "big running", "sweep running")
    async with screen(snapshot=None, job_id=TRAIN) as user:
        bells = []
        monkeypatch.setattr(user.app, "bell", lambda: bells.append(True))
        assert user.state.notice.text == ""
        replay.shows("train running")
        await user.refresh()
        assert user.state.notice == Notice(f"Job {TRAIN} (train.sh) has started: 58 min left on mixed01.")
        replay.shows("train done", "big failed", "sweep ended")
        await user.refresh()
        assert user.state.notice.urgent and user.state.notice.text.startswith(f"A task of job {SWEEP} (sweep.sh) died")
        await user.refresh()
        assert (len(bells), user.state.jobs.unseen_failures) == (2, {BIG, SWEEP})


@on_screen
async def test_a_failure_since_the_last_visit_is_counted_and_a_long_log_is_cut_to_its_last_300_lines(replay):
    presets.save(presets.last_path("lab"), FRESH)
    os.utime(presets.last_path("lab"), (0, 1000))
    replay.shows("big failed", "long running")
    Path(f"slurm-{LONG}.out").write_text("".join(f"line {number}\n" for number in range(400)))
    async with screen(snapshot=None, job_id=LONG) as user:
        assert (user.state.jobs.unseen_failures, user.state.notice.text) == ({BIG}, "")
        with open(f"slurm-{LONG}.out", "a") as log:
            log.write("line 400\nunfinished")
        async with asyncio.timeout(60):
            while "unfinished" not in user.state.jobs.log:
                await user.idle()
        assert user.state.jobs.log == (*(f"line {number}" for number in range(101, 401)), "unfinished")


@on_screen
async def test_a_user_who_has_submitted_nothing_costs_no_list_until_the_tab_is_opened(replay):
    replay.shows("train done")
    async with screen(snapshot=None) as user:
        assert user.state.jobs.rows is None and replay.calls("sacct .*--user") == []
        await user.press("f4")
        assert user.state.jobs.chosen_id == TRAIN
