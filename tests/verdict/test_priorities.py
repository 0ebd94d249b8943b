"""The order of the queue, against real submissions that `rush frozen --snapshots` recorded on drawn sites.

Both sites set NO_NORMAL_PART, which Slurm prints as NO_NORMAL_ALL: one on 22.05, and one on 24.11, whose submit plugin
also takes 8,000 points off every job.
"""

import json
import lzma
from dataclasses import replace

import pytest

from gputui.flow.load import load
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.policy import read_config
from gputui.verdict.judge import judge
from tests.support import BUSY, RECORDED, altered, cluster_of, request_of


def recorded(name, tmp_path_factory):
    lines = lzma.decompress((RECORDED / f"frozen-{name}.jsonl.xz").read_bytes()).splitlines()
    found = []
    for case in map(json.loads, lines):
        folder = tmp_path_factory.mktemp("snapshot")
        for name, text in case["snapshot"].items():
            (folder / name).write_text(text)
        found.append((load(ClusterSource(str(folder))).cluster, request_of(case["options"]), case["started"]))
    return found


@pytest.fixture(scope="module", params=["one-flag", "site-factor"])
def cases(request, tmp_path_factory):
    return recorded(request.param, tmp_path_factory)


def misses(cases, change=lambda cluster: cluster):
    """The false `starts`, and the false `waits`."""
    pairs = [(judge(change(cluster), request).outcome == "starts", started) for cluster, request, started in cases]
    return pairs.count((True, False)), pairs.count((False, True))


def with_jobs(cluster, change):
    return replace(cluster, jobs=tuple(map(change, cluster.jobs)))


def test_every_verdict_is_right(cases):
    assert misses(cases) == (0, 0)


def test_an_arrays_tasks_may_claim_other_nodes_than_the_earliest(tmp_path_factory):
    assert misses(recorded("array", tmp_path_factory)) == (0, 0)


def test_the_cases_need_the_priorities(cases):
    def without_fair_share(cluster):
        mine = tuple(association._replace(fair_share=None) for association in cluster.accounting.mine)
        return replace(cluster, accounting=cluster.accounting._replace(mine=mine))

    false_starts, false_waits = misses(cases, without_fair_share)
    assert false_starts == 0
    assert false_waits > 0


def test_other_peoples_jobs_are_enough_to_promise_no_false_start(cases):
    """But in the first minute: while all have the same fair share, a site's factor looks like a lower one."""

    def others(cluster):
        return with_jobs(cluster, lambda job: job._replace(owner="other", request=None))

    assert misses(cases[10:], others)[0] == 0


def test_a_flag_that_is_misread_promises_no_false_start(cases):
    def misread(cluster):
        return replace(cluster, config=cluster.config._replace(priority_flags=frozenset({"no_normal_qos"})))

    assert misses(cases, misread)[0] == 0


def test_a_job_that_staff_have_raised_lifts_no_other(cases):
    def raised(cluster):
        own = next((job.id for job in cluster.my_jobs if job.pending), None)
        return with_jobs(cluster, lambda job: job._replace(priority=10**9) if job.id == own else job)

    false_starts, false_waits = misses(cases, raised)
    assert false_starts == 0
    assert false_waits <= 8


def test_weights_may_be_negative_or_have_a_unit():
    text = "ClusterName = lab\nPriorityType = priority/multifactor\nPriorityWeightTRES = CPU=-10,Mem=512G,GRES/gpu=.5"
    assert read_config(text).priority.tres == (("cpu", -10), ("mem", 0.5), ("gres/gpu", 0.5))


@pytest.mark.parametrize(
    ("setting", "outcome"),
    [("bf_max_job_part=1", "waits"), ("bf_max_job_part=2", "starts"), ("bf_max_job_user_part=1", "starts")],
)
def test_backfill_looks_only_so_far_into_a_partition(tmp_path, setting, outcome):
    """Another user's job waits in it."""
    cluster = cluster_of(altered(tmp_path, BUSY, config=("bf_interval=1", f"{setting},bf_interval=1")))
    cluster = with_jobs(cluster, lambda job: job._replace(priority=9))
    assert judge(cluster, request_of("-p gpu -w amp02 --gres=gpu:1 --mem=8G -t 10")).outcome == outcome
