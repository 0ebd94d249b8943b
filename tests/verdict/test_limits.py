"""Real jobs at the limits of a QOS, recorded by tests/lab/record_jobs."""

import json
from itertools import product

import pytest

from gputui.forecast.from_cluster import QueueAtStart
from gputui.verdict.access import account_and_qos_in
from gputui.verdict.judge import judge
from gputui.verdict.limits import jobs_allowed, limits_of, quotas_of
from tests.slurm.listings import jobs_txt, rows_in
from tests.support import LAB, RECORDED, altered, cluster_of, request_of

LIMITS = RECORDED / "limits"
IDS = json.loads((LIMITS / "ids.json").read_text())


@pytest.fixture
def why(gputui):
    return lambda name: gputui("why", "--json", "--from", LIMITS, IDS[name]).json


def test_the_users_own_jobs_that_use_up_a_limit_are_named_and_decide_the_wait(gputui, why):
    new = gputui("check", "--json", "--from", LIMITS, "-p", "win", "--gres=gpu:1", "-t", "60").json
    named = f"your jobs {IDS['notebook']} (interactive, 30 min left) and {IDS['training']} (8 h left)"
    assert named in why("third-gpu")["summary"]
    assert named in new["summary"]
    wait = why("third-gpu")["wait"]
    assert (wait["likely"], wait["high"]) == pytest.approx((1800, 1800), abs=120)
    assert new["wait"]["likely"] > 1700


@pytest.mark.parametrize(
    ("name", "reason", "minutes"),
    [("over-own-minutes", "MaxGRESRunMinsPerUser", 200), ("over-shared-minutes", "QOSGrpGRESRunMinutes", 100)],
)
def test_a_limit_on_running_minutes_eases_as_the_jobs_run(why, name, reason, minutes):
    answer = why(name)
    assert answer["summary"].startswith("Waiting helps")
    assert f"eases as they run ({reason})" in answer["summary"]
    assert answer["wait"]["likely"] == pytest.approx(60 * minutes, rel=0.1)


def test_the_range_ends_where_the_users_own_job_must(gputui):
    answer = gputui("check", "--json", "--from", LAB / "campus/snapshots/22.05-busy", "-p", "win", "--gres=gpu:2").json
    assert "(8 h left)" in answer["summary"]
    assert answer["wait"]["high"] < 8.5 * 3600


def test_a_qos_is_dropped_in_the_queue_by_naming_the_default(why):
    assert why("over-budget")["fixes"][0]["command"] == f"scontrol update JobId={IDS['over-budget']} QOS=normal"


def test_a_spent_budget_has_no_forecast(why):
    answer = why("over-budget")
    assert answer["wait"] is None
    assert not answer["summary"].startswith("Waiting helps")


@pytest.mark.parametrize(("cpus", "verdict"), [(40, "waits"), (44, "waits"), (60, "waits"), (64, "never")])
def test_the_forecast_allows_what_the_verdict_does_under_a_limit_factor(gputui, cpus, verdict):
    options = f"-p batch -A lab2 --qos boost -t 30 --begin=now+1hour -n {cpus}"
    answer = gputui("check", "--json", "--from", LAB / "loose/snapshots/22.05-idle", *options.split()).json
    assert answer["verdict"] == verdict
    assert (answer["wait"] and round(answer["wait"]["likely"] / 60)) == (60 if verdict == "waits" else None)


# At `sockets` a limit on nodes counts a shared node once, and a quota for each job.
@pytest.mark.parametrize(
    "cases", sorted({*LAB.glob("*/cases.jsonl")} - {LAB / "sockets/cases.jsonl"}), ids=lambda path: path.parent.name
)
def test_no_quota_forbids_a_job_that_the_verdict_starts(cases):
    cluster = cluster_of(cases.parent / "snapshots/22.05-busy")
    requests = [request_of(json.loads(line)["options"]) for line in cases.read_text().splitlines()]
    starting = [verdict for request in requests if (verdict := judge(cluster, request)).outcome == "starts"]
    assert starting
    assert [verdict.resources for verdict in starting if jobs_allowed(cluster, verdict) < 1] == []


def test_a_job_ages_from_when_slurm_lets_it(tmp_path):
    """MaxJobsAccrue leaves AccrueTime unset, however long the job has been eligible."""
    folder = altered(tmp_path, LIMITS)
    never_accrued = {"EligibleTime": "2020-01-01T00:00:00", "AccrueTime": "N/A"}
    rows = rows_in((folder / "jobs.txt").read_text())
    (folder / "jobs.txt").write_text(jobs_txt([row | never_accrued for row in rows]))
    assert QueueAtStart(cluster_of(folder)).waiting[IDS["third-gpu"]].eligible == -1


@pytest.mark.parametrize(
    "snapshot", sorted(LAB.glob("*/snapshots/*-busy")), ids=lambda path: str(path.relative_to(LAB))
)
def test_the_verdict_and_the_forecast_see_the_same_limits(snapshot):
    """Under every partition, account and QOS. Limits on a single job, on submissions and budgets are not simulated."""
    cluster = cluster_of(snapshot)
    accounts = {association.account for association in cluster.accounting.mine or ()}
    for partition, account, qos in product(cluster.partitions.values(), accounts, cluster.accounting.qos or [""]):
        under = account_and_qos_in(cluster, partition, account, qos)
        if under.causes:
            continue
        rules = (limit.rule for limit in limits_of(cluster, under))
        of_verdict = {
            (rule.owner, rule.measure == "minutes", rule.resource or "jobs", rule.value)
            for rule in rules
            if rule.scope != "job" and rule.measure not in ("submitted", "budget")
        }
        of_forecast = {
            (quota.holder[1], in_minutes, resource, value)
            for quota in quotas_of(cluster, cluster.user.name, partition.name, under.account, under.qos)
            for in_minutes, amounts in ((False, quota.allows), (True, quota.allows_minutes))
            for resource, value in amounts
        }
        assert of_forecast == of_verdict, (partition.name, account, qos)
