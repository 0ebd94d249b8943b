"""Where what Slurm shows is stale, or not all that there is."""

import pytest

from gputui.model.codes import Code
from gputui.suggest.fixes import fixes_for
from gputui.verdict.eligible import allowing_for_hidden
from gputui.verdict.judge import judge
from gputui.verdict.result import Cause
from tests.support import BUSY, IDLE, LAB, altered, cluster_of, request_of

BESIDE_THE_CLAIM = "-p gpu -w amp02 --gres=gpu:1 --mem=8G -t 20:00:00"  # there is room, but only until the queued job
PRIVATE = ("PrivateData             = none", "PrivateData             = jobs")
TWO_ASLEEP = ("Nodes=mig01,rtx01,shard01", "Nodes=mig01,rtx01,shard01,sky[1-2]")


def verdict_on(snapshot, options):
    return judge(cluster_of(snapshot), request_of(options))


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        *((reason, "waits") for reason in ("Resources", "Priority", "None", "ReqNodeNotAvail, May be reserved")),
        *((reason, "starts") for reason in ("QOSMaxGRESPerUser", "AssocGrpGRES", "MaxGRESPerAccount")),
        *((reason, "starts") for reason in ("JobHeldUser", "Dependency", "JobArrayTaskLimit", "PartitionTimeLimit")),
    ],
)
def test_only_a_job_that_the_scheduler_considers_claims_nodes(tmp_path, reason, outcome):
    assert verdict_on(altered(tmp_path, BUSY, jobs=("Resources", reason)), BESIDE_THE_CLAIM).outcome == outcome


@pytest.mark.parametrize(("most", "outcome"), [(18, "waits"), (17, "starts")])
def test_a_job_whose_limit_has_passed_claims_nodes_whatever_its_reason_says(tmp_path, most, outcome):
    """Its owner's jobs hold 14 GPUs, and it asks for 4."""
    limit = ("normal|||cluster|1.000000||||||||||||", f"normal|||cluster|1.000000||||||||||||gres/gpu={most}")
    snapshot = altered(tmp_path, BUSY, jobs=("Resources", "QOSMaxGRESPerUser"), qos=limit, assoc_mgr=None)
    assert verdict_on(snapshot, BESIDE_THE_CLAIM).outcome == outcome


def test_a_new_job_claims_nodes_although_the_whole_of_them_would_break_its_limit(tmp_path):
    snapshot = altered(tmp_path, LAB / "sockets/snapshots/22.05-busy", jobs=("Resources", "None"))
    assert verdict_on(snapshot, "-p sock --gres=gpu:l40:1 -c 8 -t 12:00:00").outcome == "waits"


def test_with_assoc_limit_stop_a_job_at_a_limit_keeps_its_claim(tmp_path):
    stop = ("bf_interval=1", "assoc_limit_stop,bf_interval=1")
    snapshot = altered(tmp_path, BUSY, jobs=("Resources", "AssocGrpGRES"), config=stop)
    assert verdict_on(snapshot, BESIDE_THE_CLAIM).outcome == "waits"


def private(folder, snapshot=BUSY, **changes):
    copy = altered(folder, snapshot, config=PRIVATE, **changes)
    rows = (copy / "jobs.txt").read_text().split("\n")
    (copy / "jobs.txt").write_text("".join(f"{row}\n" for row in rows if "labuser" in row))
    return copy


def test_a_node_in_use_may_be_promised_to_a_hidden_job(tmp_path):
    assert verdict_on(private(tmp_path), BESIDE_THE_CLAIM).outcome == "unknown"


def test_an_idle_node_would_show_that_it_is_promised(tmp_path):
    assert verdict_on(private(tmp_path), "-p debug -w mig01 --gres=gpu:1 -t 10").outcome == "starts"


def test_a_newer_release_would_show_it_on_any_node(tmp_path):
    snapshot = private(tmp_path, LAB / "campus" / "snapshots" / "24.11-busy")
    assert verdict_on(snapshot, "-p gpu -w rtx01 --gres=gpu:1 -t 60").outcome == "starts"


def test_the_counts_of_a_qos_can_show_that_nobody_waits(tmp_path):
    snapshot = private(tmp_path, assoc_mgr=("GrpSubmitJobs=N(8)", "GrpSubmitJobs=N(7)"))
    assert verdict_on(snapshot, BESIDE_THE_CLAIM).outcome == "starts"


def test_a_hidden_queue_does_not_hide_the_fix(tmp_path):
    cluster, request = cluster_of(private(tmp_path)), request_of("-p gpu -w amp02 --gres=gpu:A100:1 --mem=8G -t 60")
    changes = [fix.request.changes_from(request) for fix in fixes_for(cluster, request, judge(cluster, request))]
    assert {"gres": "gpu:a100:1"} in changes


def with_cloud(folder, snapshot=IDLE, gpus=2):
    listed = altered(folder, snapshot, partitions=TWO_ASLEEP)
    return altered(folder, listed, partitions=("gres/gpu=15,", f"gres/gpu={15 + gpus},"))


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ("--gres=gpu:l4:1", "unknown"),
        ("--gres=gpu:1 -C sky", "unknown"),
        ("--gres=gpu:1 -w sky1", "unknown"),
        ("--gres=gpu:1 --mem=900G", "unknown"),
        ("--gres=gpu:1 -x sky1", "starts"),
        ("--gres=gpu:l4:1 -x sky[1-2]", "never"),
        ("--gres=gpu:l4:1 -w rtx01", "never"),
        ("--gres=gpu:l4:1 -t 60", "never"),
        ("--gres=gpu:1 -w sky3", "never"),
        ("--gres=gpu:12", "never"),
    ],
)
def test_sleeping_cloud_nodes_may_take_what_the_others_cannot(tmp_path, options, outcome):
    assert verdict_on(with_cloud(tmp_path), f"-p debug {options}").outcome == outcome


def test_a_cloud_node_does_not_open_a_partition_that_is_down(tmp_path):
    down = altered(tmp_path, with_cloud(tmp_path), partitions=("State=UP", "State=DOWN"))
    verdict = verdict_on(down, "-p debug --gres=gpu:1")
    (cause,) = verdict.causes
    assert verdict.outcome == "waits" and "the partition debug is down" in str(cause.message)


def test_a_cloud_node_does_not_bring_a_reservation_forward(tmp_path):
    mine = altered(tmp_path, with_cloud(tmp_path, BUSY), reservations=("Users=root", "Users=labuser"))
    mine = altered(tmp_path, mine, reservations=("Nodes=rtx02", "Nodes=mig01"))
    verdict = verdict_on(mine, "-p debug --gres=gpu:1 -t 10 --reservation=maint")
    assert (verdict.outcome, [cause.options for cause in verdict.causes]) == ("waits", [("reservation",)])


def test_a_cloud_node_may_end_a_wait_for_busy_nodes(tmp_path):
    options = "-p debug --gres=gpu:RTX2080:4 -t 10"
    assert [verdict_on(snapshot, options).outcome for snapshot in (BUSY, with_cloud(tmp_path, BUSY, gpus=4))] == [
        "waits",
        "unknown",
    ]


def test_a_partition_of_sleeping_nodes_alone_is_not_called_empty(tmp_path):
    asleep = altered(tmp_path, IDLE, partitions=("Nodes=mig01,rtx01,shard01", "Nodes=sky[1-2]"))
    asleep = altered(
        tmp_path, altered(tmp_path, asleep, nodes=(",debug", "")), nodes=("Partitions=debug", "Partitions=")
    )
    verdict = verdict_on(asleep, "-p debug -t 10")
    assert (verdict.outcome, [str(cause.message) for cause in verdict.causes]) == (
        "unknown",
        ["Slurm hides sky[1-2], probably cloud nodes asleep, which may take it"],
    )


@pytest.mark.parametrize(
    ("cause", "outcome"),
    [
        (Cause("never", Code.NO_SUCH_NODE, "debug has no node for it", ("partition",)), "unknown"),
        (Cause("waits", Code.NODES_OUT, "debug is down", ("partition",)), "waits"),
    ],
)
def test_a_cloud_node_helps_a_partition_that_lacks_nodes_but_not_one_that_is_down(tmp_path, cause, outcome):
    cluster = cluster_of(with_cloud(tmp_path))
    resources = judge(cluster, request_of("-p debug")).resources
    (left,) = allowing_for_hidden(cluster, resources, [cluster.partitions["debug"]], [cause])
    assert left.outcome == outcome


def test_cloud_nodes_without_gpus_take_no_gpu_job(tmp_path):
    assert verdict_on(with_cloud(tmp_path, gpus=0), "-p debug --gres=gpu:l4:1").outcome == "never"


def test_the_builder_finds_the_partition_with_the_cloud_nodes(tmp_path, gputui):
    answer = gputui("build", "--json", "--from", with_cloud(tmp_path), "--gres=gpu:l4:1").json
    assert "--partition=debug" in answer["options"]


@pytest.mark.parametrize(
    ("release", "options", "is_refused"),
    [
        ("22.05", "--gres=gpu:RTX2080:4 --ntasks-per-node=4 -c3", True),
        ("22.05", "--gres=gpu:RTX2080:1 -n2 -c7 --mem-per-cpu=100", True),
        ("22.05", "--gres=gpu:RTX2080:4 --ntasks-per-node=4 -c3 --mem=16G", False),
        ("22.05", "--gres=gpu:RTX2080:1 -n2 -c3 --mem-per-gpu=1G", False),
        ("22.05", "--gres=gpu:RTX2080:1 -n3 -c3", False),
        ("22.05", "--gres=gpu:RTX2080:1 -n2 -c4", False),
        ("22.05", "--gres=gpu:a100:1 -n2 -c3", False),
        ("22.05", "-w rtx01 -n2 -c3", False),
        ("24.11", "--gres=gpu:RTX2080:1 -n2 -c3", False),
    ],
)
def test_tasks_that_share_a_core_are_in_doubt_where_the_lab_refused_them(release, options, is_refused):
    verdict = verdict_on(IDLE.with_name(f"{release}-idle"), f"-p gpu -N1 {options}")
    assert (verdict.outcome, bool(verdict.doubts)) == ("starts", is_refused)


@pytest.mark.parametrize(
    ("release", "options", "is_held"),
    [
        ("26.05", "--gpus=4 -N1", True),
        ("26.05", "--gpus=4 -N1 --exclude=a1", False),
        ("26.05", "--gpus=t4:4 -N1", False),
        ("26.05", "--gpus=4", False),
        ("26.05", "--gres=gpu:4", False),
        ("24.11", "--gpus=4 -N1", False),
    ],
)
def test_gpus_on_one_node_are_in_doubt_where_the_lab_held_them(release, options, is_held):
    verdict = verdict_on(LAB / "unlike" / "snapshots" / f"{release}-idle", options)
    assert (verdict.outcome, bool(verdict.doubts)) == ("starts", is_held)


def test_on_several_nodes_one_with_threads_is_enough_for_that_doubt():
    verdict = verdict_on(IDLE, "-p gpu -N3 --ntasks-per-node=4 --gpus-per-node=4 -c3")
    (doubt,) = verdict.doubts
    assert "GPU tasks of 3 CPUs, which share a core" in str(doubt)
