"""The hours that are left. tests/live/test_allowance.py holds the same rules to real Slurm."""

import re
import shutil
from pathlib import Path

import pytest

from gputui.verdict.allowance import allowance
from gputui.verdict.judge import judge
from tests.support import IDLE, cluster_of, request_of

ACCOUNT, USER, ROOT = "Account=physics UserName= ", "Account=physics UserName=labuser", "Account=root UserName= "
A100 = "-p gpu --gres=gpu:a100:1 -c 4 --mem=16G -t 60"  # billed 24 a minute


@pytest.fixture
def site(tmp_path):
    """The campus, where each change is a record of assoc_mgr, one of its lines, and a new entry in that."""

    def make(*changes, safe=False, factor=1):
        folder = Path(shutil.copytree(IDLE, tmp_path / f"site-{len(list(tmp_path.iterdir()))}"))
        text = (folder / "assoc_mgr.txt").read_text()
        for record, line, entry in changes:
            pattern = rf"({record}.*?\b{line}=\S*?){entry.partition('=')[0]}=N\(0\)"
            text, made = re.subn(pattern, rf"\g<1>{entry}", text, count=1, flags=re.DOTALL)
            assert made
        (folder / "assoc_mgr.txt").write_text(text)
        for name, old, new in (("config", "limits,", "limits,safe," * safe), ("qos", "1.000000", f"{factor:f}")):
            path = folder / f"{name}.txt"
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new or old))
        return folder

    return make


def minutes(record, entry):
    return record, "GrpTRESMins", entry


HUNDRED = minutes(ACCOUNT, "gres/gpu=6600(600)")
RUNNING = (ACCOUNT, "GrpTRESRunMins", "gres/gpu=N(1200)"), (ACCOUNT, "GrpTRES", "gres/gpu=N(2)")


@pytest.mark.parametrize(
    ("changes", "settings", "brief"),
    [
        ((), {}, ""),
        ((HUNDRED,), {}, "100 GPU-hours left"),
        ((HUNDRED, minutes(USER, "gres/gpu=300(30)")), {}, "4.5 GPU-hours left"),
        ((HUNDRED, minutes(ROOT, "gres/gpu=9000(6000)")), {}, "50 GPU-hours left"),
        ((minutes("QOS=normal", "gres/gpu=600(0)"),), {}, "10 GPU-hours left"),
        ((HUNDRED, minutes(ACCOUNT, "gres/gpu:a100=1200(0)")), {}, "20 a100 GPU-hours left"),
        ((HUNDRED, minutes(USER, "billing=14400(0)")), {}, "about 10 GPU-hours left"),
        ((minutes(USER, "cpu=60(0)"),), {}, ""),
        ((minutes(USER, "gres/gpu=60(75)"),), {}, "0 GPU-hours left"),
        ((HUNDRED, *RUNNING), {}, "100 GPU-hours left"),
        ((HUNDRED, *RUNNING), {"safe": True}, "80 GPU-hours left"),
        ((HUNDRED,), {"factor": 2}, "50 GPU-hours left"),
        ((HUNDRED,), {"factor": 0}, ""),
    ],
)
def test_the_tightest_limit_gives_the_hours(site, changes, settings, brief):
    cluster = cluster_of(site(*changes, **settings))
    assert allowance(cluster, judge(cluster, request_of(A100))).brief.lower() == brief.lower()


def test_without_a_job_a_limit_on_one_type_counts_only_where_there_is_no_other(site):
    typed = minutes(ACCOUNT, "gres/gpu:a100=1200(0)")
    assert allowance(cluster_of(site(HUNDRED, typed))).gpu_hours_left == 100
    assert allowance(cluster_of(site(typed))).brief.lower() == "20 a100 gpu-hours left"


def test_hours_whose_use_cannot_be_seen_are_unknown(site):
    folder = site(HUNDRED)
    (folder / "assoc_mgr.txt").unlink()
    assert allowance(cluster_of(folder)).gpu_hours_left is None


def warning(ran):
    found = [one for one in ran.json["findings"] if one["code"] == "over-allowance"]
    return found[0]["message"] if found and found[0]["severity"] == "warning" else None


@pytest.mark.parametrize(
    ("words", "takes", "fix"),
    [
        ("check -p gpu --gres=gpu:4 -t 2-0", "it takes up to 192 GPU-hours", "Use --time=1-01:00:00"),
        ("check -p gpu --gres=gpu:1 -t 1-0 --array=1-20", "20 tasks take up to 480", "or at most 4 tasks"),
        ("build --sweep a=1..6 -t 20:00:00 -- echo {a}", "6 tasks take up to 120", "Use --time=16:00:00 or"),
        ("build --checkpoint --runs 3 -t 2-0 -- true", "3 runs take up to 144", "Use --runs 2 or"),
    ],
)
def test_a_job_that_would_outrun_it_is_told_the_numbers_and_the_fix(gputui, site, words, takes, fix):
    command, *options = words.split()
    ran = gputui(command, "--json", "--from", site(HUNDRED), *options)
    assert (ran.status, ran.json["verdict"]) == (0, "starts")
    assert all(part in warning(ran) for part in (takes, "has 100 GPU-hours left", "ends running jobs", fix))


@pytest.mark.parametrize("words", ["-p gpu --gres=gpu:4 -t 1-01:00:00", "-p cpu -t 7-0"])
def test_a_job_that_fits_or_does_not_draw_on_it_is_not_warned(gputui, site, words):
    assert not warning(gputui("check", "--json", "--from", site(HUNDRED), *words.split()))


def test_the_runs_of_a_saved_script_count(gputui, site):
    folder = site(HUNDRED)
    Path("job.sh").write_text(gputui("build", "--from", folder, "--checkpoint", "-t", "1-0", "--", "true").out)
    assert "10 runs take up to 240" in warning(gputui("check", "--json", "--from", folder, "job.sh"))


def test_running_jobs_count_only_for_what_they_can_spend_meanwhile(gputui, site):
    folder = site(minutes(ACCOUNT, "gres/gpu=600(0)"), *RUNNING)
    short, long = (gputui("check", "--json", "--from", folder, *A100.split(), "-t", time) for time in ("60", "240"))
    assert not warning(short) and "of which running jobs may use 8 GPU-hours" in warning(long)


def test_several_runs_are_no_fix_for_an_allowance(gputui, site):
    folder = site(minutes(ACCOUNT, "gres/gpu=600(0)"), safe=True)
    answer = gputui("check", "--json", "--from", folder, *A100.split(), "-t", "1-0").json
    assert answer["verdict"] == "never" and answer["fixes"]
    assert not any("resuming" in fix["summary"] for fix in answer["fixes"])
