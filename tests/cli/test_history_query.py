"""The one question to the accounting database that a forecast adds."""

import importlib
import json
import re
import time

import pytest

from gputui.forecast import runs
from gputui.forecast.run_times import digest
from gputui.slurm import past_cache, queries
from tests.support import ROOT

WAITS = "check", "--json", "-p", "gpu", "--gres=gpu:t4:1", "-t", "60"
LEARNED = "jobs like it waited about 2 h this week"
ASSUMED = "with no history to go by"


@pytest.fixture
def sacct(slurm, fake, tmp_path, monkeypatch):
    """Two users' jobs of the last week, each of which waited 2 h and used half its limit. Returns the calls so far."""

    def forget():
        importlib.reload(past_cache)  # as a new process would

    now = time.time()

    def moment(hours_ago):
        return time.strftime("%FT%T", time.localtime(now - 3600 * hours_ago))

    def calls(program=""):
        forget()
        return [line for line in log.read_text().splitlines() if line.startswith(program)]

    def row(n):
        moments = "|".join(map(moment, (n + 3, n + 3, n + 1, n)))
        given = "cpu=1,gres/gpu:t4=1,gres/gpu=1,mem=4G,node=1"
        return f"{n}|{('ada', 'grace')[n % 2]}|gpu|normal|{moments}|120|1|{given}|CANCELLED by 4711\n"

    rows = map(row, range(1, 169))
    (tmp_path / "past").write_text("".join(rows))
    monkeypatch.setattr(runs, "MOST_RUNS", 2)
    log = slurm()
    fake("sacct", f'echo "sacct $*" >>{log}; cat {tmp_path}/past')
    fake("sshare", f'echo "sshare $*" >>{log}')
    forget()
    return calls


def test_it_is_asked_once_for_a_bounded_span_and_kept_without_names(gputui, sacct, tmp_path):
    first = gputui(*WAITS).json["wait"]["basis"]
    assert LEARNED in first
    (asked,) = sacct("sacct ")
    assert "-S now-168hours" in asked
    assert gputui(*WAITS).json["wait"]["basis"] == first
    assert sacct("sacct ") == [asked]
    (kept,) = (tmp_path / "home" / ".cache" / "gputui").glob("history-*")
    assert not {"ada", "grace", "4711"} & set(re.split(r"\W", kept.read_text()))
    assert kept.stat().st_mode & 0o077 == 0


def test_the_cache_alone_cannot_be_matched_with_a_list_of_users(gputui, sacct, tmp_path):
    def owners():
        gputui(*WAITS)
        (kept,) = (tmp_path / "home" / ".cache" / "gputui").glob("history-*")
        stored = json.loads(kept.read_text())
        return {*stored["tallies"], *(line.split("|")[1] for line in stored["jobs"].splitlines())}

    first = owners()
    next((tmp_path / "home").rglob("history-key")).unlink()
    sacct()
    assert len(first | owners() | {digest("ada"), digest("grace")}) == 6


def test_a_users_own_habit_is_found_again_in_the_cache(gputui, sacct, tmp_path):
    (tmp_path / "past").write_text((tmp_path / "past").read_text().replace("ada", "someone"))
    gputui(*WAITS)
    sacct()
    assert gputui("snapshot", "saved").status == 0
    assert digest("someone") in json.loads((tmp_path / "saved" / "history.json").read_text())["tallies"]
    assert len(sacct("sacct ")) == 1


def test_a_cache_of_the_first_format_is_replaced(gputui, sacct, tmp_path):
    gputui(*WAITS)
    (kept,) = (tmp_path / "home" / ".cache" / "gputui").glob("history-*")
    current = {
        key: value for key, value in json.loads(kept.read_text()).items() if key in ("taken", "expires", "controller")
    }
    kept.write_text(json.dumps(json.loads((ROOT / "tests/stored/history-1.json").read_text()) | current))
    kept.chmod(0o644)
    sacct()
    assert LEARNED in gputui(*WAITS).json["wait"]["basis"]
    assert (json.loads(kept.read_text())["version"], kept.stat().st_mode & 0o077) == (3, 0)


def test_a_cache_of_the_second_format_serves_without_the_waits(gputui, sacct, tmp_path):
    gputui(*WAITS)
    (kept,) = (tmp_path / "home" / ".cache" / "gputui").glob("history-*")
    ours = json.loads(kept.read_text())
    current = {key: ours[key] for key in ("taken", "expires", "controller", "seal")}
    kept.write_text(json.dumps(json.loads((ROOT / "tests/stored/history-2.json").read_text()) | current))
    sacct()
    basis = gputui(*WAITS).json["wait"]["basis"]
    assert (ASSUMED in basis, LEARNED in basis, len(sacct("sacct "))) == (False, False, 1)


def test_a_database_that_shows_only_ones_own_jobs_does_not_speak_for_the_site(gputui, sacct, tmp_path):
    """PrivateData=jobs in slurmdbd.conf alone, which the controller's settings do not show."""
    past = (tmp_path / "past").read_text()
    (tmp_path / "past").write_text(past.replace("ada", queries.user_name()).replace("grace", queries.user_name()))
    assert ASSUMED in gputui(*WAITS).json["wait"]["basis"]


def test_a_forecast_costs_two_commands_more_than_the_verdict(gputui, sacct):
    gputui(*WAITS)
    others = [line.split()[0] for line in sacct() if not line.startswith(("scontrol", "squeue", "sacctmgr"))]
    assert (sorted(others), len(sacct())) == (["sacct", "sshare"], 10)


def test_a_request_that_starts_needs_no_history(gputui, sacct):
    assert gputui("check", "--json", "-p", "gpu", "-G1", "-t", "10").json["wait"]["high"] == 0
    assert sacct("sacct ") == []


def test_staff_can_switch_it_off(gputui, sacct, tmp_path):
    (tmp_path / "no-site.toml").write_text("version = 1\nquery_history = false\n")
    assert ASSUMED in gputui(*WAITS).json["wait"]["basis"]
    assert sacct("sacct ") == []


@pytest.mark.parametrize("fault", ["sleep 600", "echo 'Too wide of a date range' >&2; exit 1", "echo nonsense"])
def test_a_database_that_fails_is_not_asked_again_at_once(gputui, sacct, fake, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(queries, "DATABASE_TIMEOUT", 0.5)
    fake("sacct", f'echo "sacct $*" >>{tmp_path}/calls; {fault}')
    for _ in range(2):
        assert ASSUMED in gputui(*WAITS).json["wait"]["basis"]
        assert len(sacct("sacct ")) == 1


def test_a_damaged_cache_is_replaced(gputui, sacct, tmp_path):
    gputui(*WAITS)
    (kept,) = (tmp_path / "home" / ".cache" / "gputui").glob("history-*")
    kept.write_text(kept.read_text()[:100])
    assert len(sacct("sacct ")) == 1
    assert ASSUMED not in gputui(*WAITS).json["wait"]["basis"]
    assert len(sacct("sacct ")) == 2


def test_a_snapshot_takes_the_history_along_without_names(gputui, sacct, tmp_path):
    live = gputui(*WAITS).json["wait"]["basis"]
    assert gputui("snapshot", "saved").status == 0
    assert gputui(*WAITS, "--from", "saved").json["wait"]["basis"] == live
    past = (tmp_path / "saved" / "past.txt").read_text()
    owners = {line.split("|")[1] for line in past.splitlines()}
    assert len(owners) == 2 and all(owner.startswith("someone") for owner in owners) and "4711" not in past
