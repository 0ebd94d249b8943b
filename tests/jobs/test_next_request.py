"""The figures of the next request, after a job that went well and after one that died."""

import pytest

from gputui.jobs.logs.details import Details
from gputui.jobs.logs.diagnosis import Diagnosis
from gputui.jobs.logs.troubles import capacity, hardware, slurm
from gputui.jobs.next_request import Failure, after_failure, after_success, kinds_used
from gputui.model.request import Request
from tests.jobs.past_jobs import GIB, HAD, job_of, usage_of
from tests.support import BUSY, IDLE, cluster_of

TWO_NODES = {"nodes": ("rtx01", "rtx02"), "cpus": 16, "memory": 64 * GIB, "gpus": 2}
ON_TWO = "-p gpu -N2 --gres=gpu:RTX2080:1 --mem=32G -t 240"


def trimmed(options=HAD, **figures):
    return after_success(cluster_of(IDLE), usage_of(options, **figures))


def retried(options, node, *diagnoses, snapshot=IDLE, unasked=(), **figures):
    held = {"nodes": tuple(node.split()), "cpus": 2, "memory": 8 * GIB, "limit_minutes": 20, "seconds": 60}
    usage = usage_of(f"-p gpu -c2 --mem=8G -t 20 {options}", state="FAILED", **held | figures)
    failures = [Failure(job_of(nodes=usage.nodes), diagnosis) for diagnosis in diagnoses]
    return after_failure(cluster_of(snapshot), usage, failures, unasked)


def card_of(found):
    """The models and sizes of the cards that the request may get."""
    cluster = cluster_of(IDLE)
    nodes = tuple(name for fit in found.verdict.fits for name in cluster.topology.names(fit.nodes))
    usage = usage_of([f"--{name}={value}" for name, value in found.request.options.items()], nodes=nodes)
    return [(kind.key.model.removeprefix("NVIDIA "), *kind.key.vram_gb) for kind in kinds_used(cluster, usage)]


# After a job that went well


@pytest.mark.parametrize(
    ("peak", "memory"), [(8192, "10G"), (8193, "11G"), (100, "2G"), (0, "2G"), (1700, "3G"), (24 * GIB, "30G")]
)
def test_memory_is_the_peak_and_a_quarter_in_whole_gib_and_at_least_two(peak, memory):
    assert trimmed(peak_memory=peak).request.get("mem") == memory


@pytest.mark.parametrize("peak", [None, 30 * GIB, 90 * GIB])
def test_a_job_that_went_well_never_gets_more_memory(peak):
    assert trimmed(peak_memory=peak).request.get("mem") == "32G"


def test_memory_is_cut_to_the_peak_where_slurm_does_not_say_what_the_job_had():
    assert trimmed(peak_memory=40 * GIB, memory=0).request.get("mem") == "50G"


@pytest.mark.parametrize(
    ("peak", "fullest", "memory"), [(16 * GIB, None, "10G"), (16 * GIB, 12 * GIB, "15G"), (40 * GIB, 30 * GIB, "32G")]
)
def test_memory_on_several_nodes_is_that_of_the_fullest_or_else_an_even_share(peak, fullest, memory):
    found = trimmed(f"{ON_TWO} -c8", **TWO_NODES, peak_memory=peak, peak_node_memory=fullest)
    assert found.request.get("mem") == memory


@pytest.mark.parametrize(("busy", "cpus"), [(4, "5"), (4.1, "6"), (0.1, "2"), (0, "2"), (7.5, "8"), (None, "8")])
def test_cpus_are_those_kept_busy_and_a_quarter_but_no_more_than_before(busy, cpus):
    assert trimmed(cpu_seconds=busy and busy * 3600).request.get("cpus-per-task") == cpus


@pytest.mark.parametrize(
    ("options", "gpus", "node", "cpus"), [("-p gpu --gres=gpu:a100:3", 3, "amp01", "6"), ("-p cpu", 0, "cpu01", "1")]
)
def test_an_idle_job_keeps_two_cpus_for_each_gpu_or_else_one(options, gpus, node, cpus):
    found = trimmed(f"{options} -c8 --mem=32G -t 240", gpus=gpus, nodes=(node,), cpu_seconds=1)
    assert found.request.get("cpus-per-task") == cpus


@pytest.mark.parametrize(("tasks", "cpus"), [("-c8", "5"), ("--ntasks-per-node=2 -c4", "3"), ("-n8 -c2", "2")])
def test_the_cpus_needed_are_shared_among_all_tasks(tasks, cpus):
    found = trimmed(f"{ON_TWO} {tasks}", **TWO_NODES, cpu_seconds=8 * 3600)  # so it needs 10
    assert found.request.get("cpus-per-task") == cpus


@pytest.mark.parametrize(
    ("seconds", "time"),
    [(0, "00:15:00"), (600, "00:15:00"), (601, "00:30:00"), (3600, "01:30:00"), (3 * 3600, "04:00:00")],
)
def test_time_is_half_as_long_again_in_quarter_hours_but_no_more_than_before(seconds, time):
    assert trimmed(seconds=seconds).request.get("time") == time


def test_a_job_without_a_time_limit_gets_one():
    assert trimmed(seconds=10 * 3600, limit_minutes=None).request.get("time") == "15:00:00"


@pytest.mark.parametrize("figures", [{"runs": 2}, {"state": "RUNNING"}])
def test_only_one_whole_run_tells_how_much_time_is_needed(figures):
    assert trimmed(**figures).request.get("time") == "240"


def test_a_job_that_went_well_stays_on_the_card_that_it_had():
    found = trimmed("-p gpu --gres=gpu:1 -c8 --mem=32G -t 240", nodes=("amp02",))
    assert (card_of(found), found.moves, found.verdict.outcome) == ([("A100", 80)], False, "starts")


def test_a_job_that_may_have_had_either_of_two_cards_is_tied_to_neither():
    found = trimmed("-p gpu --gres=gpu:1 -c8 --mem=32G -t 240", nodes=("mixed01",))
    assert (found.request.get("gres"), found.request.get("constraint")) == ("gpu:1", None)


def test_a_constraint_of_the_users_own_stays():
    found = trimmed("-p gpu --gres=gpu:1 -C 40gb|80gb -c8 --mem=32G -t 240")
    assert (found.request.get("gres"), found.request.get("constraint")) == ("gpu:1", "40gb|80gb")


def test_a_job_without_a_gpu_is_given_none():
    found = trimmed("-p cpu -c8 --mem=32G -t 240", nodes=("cpu01",), gpus=0)
    assert found.request == Request({"partition": "cpu", "cpus-per-task": "8", "mem": "32G", "time": "01:30:00"})


def test_a_trimmed_request_that_would_never_start_is_mended():
    found = trimmed("-p debug --gres=gpu:l40s:1 -c8 --mem=32G -t 240", nodes=("shard01",))
    assert (found.request.get("time"), found.verdict.outcome, found.moves) == ("00:30:00", "starts", False)


def test_a_job_moves_where_its_partition_no_longer_takes_it():
    found = trimmed("-p cpu --gres=gpu:t4:1 -c8 --mem=32G -t 240", nodes=("mixed01",))
    assert (found.request.get("partition"), found.verdict.outcome, found.moves) == ("gpu", "starts", True)


# After a job that died

RAM, TIME, VRAM = map(Diagnosis, (capacity.RAM_FULL, slurm.TIMED_OUT, capacity.VRAM_FULL))


@pytest.mark.parametrize(
    ("gpu", "node", "trouble", "changed"),
    [
        ("gpu:RTX2080:1", "rtx01", capacity.VRAM_FULL, {"gres": "gpu:1", "constraint": "2080ti"}),
        ("gpu:a100:1", "amp01", capacity.VRAM_FULL, {"constraint": "80gb"}),
        ("gpu:t4:1", "mixed01", hardware.NO_BFLOAT16, {"gres": "gpu:a100:1"}),
        ("gpu:t4:1", "mixed01", capacity.RAM_FULL, {"mem": "16G", "gres": "gpu:t4:1"}),
        ("gpu:t4:1", "mixed01", slurm.TIMED_OUT, {"time": "02:00:00", "mem": "8G"}),
    ],
)
def test_the_next_request_has_more_of_what_was_lacking(gpu, node, trouble, changed):
    found = retried(f"--gres={gpu} -t 60", node, Diagnosis(trouble), limit_minutes=60)
    assert found.verdict.outcome == "starts"
    assert {name: found.request.get(name) for name in changed} == changed


def test_where_no_card_is_larger_it_says_so():
    found = retried("--gres=gpu:a100:1", "amp02", Diagnosis(capacity.VRAM_FULL))
    assert [str(note).split(" is ")[0] for note in found.notes] == ["no larger card"]


@pytest.mark.parametrize(
    ("trouble", "asked", "had", "note"),
    [
        (capacity.RAM_FULL, "--mem=1000G", {"memory": 1024000}, "no node gives this job more than its 1000G of RAM"),
        (
            slurm.TIMED_OUT,
            "-t 2-0",
            {"limit_minutes": 2880},
            "this job can have no more than its 2 days, so save checkpoints",
        ),
        (slurm.NODE_FAILED, "", {}, "nothing tells which of amp02 was at fault, so none is excluded"),
    ],
)
def test_what_cannot_be_had_is_said_and_not_asked_for(trouble, asked, had, note):
    found = retried(f"--gres=gpu:a100:1 {asked}", "amp02", Diagnosis(trouble), **had)
    assert (found.verdict.outcome, found.bad_nodes) == ("starts", ())
    assert [str(unmet)[: len(note)] for unmet in found.notes] == [note]


def test_a_program_that_was_not_built_for_its_card_gets_a_later_generation():
    found = retried("--gres=gpu:p100:1", "mixed01", Diagnosis(hardware.NOT_BUILT_FOR_CARD))
    assert found.request.get("gres") == "gpu:a100:1"


def test_twice_the_memory_is_rounded_up_to_whole_gib():
    found = retried("--gres=gpu:t4:1 --mem=1100", "mixed01", RAM, memory=1100)
    assert (found.request.get("mem"), found.moves, found.notes) == ("3G", False, ())


def test_memory_that_cannot_be_doubled_grows_to_what_the_node_has():
    found = retried("--gres=gpu:t4:1 --mem=60G", "mixed01", RAM, memory=60 * GIB)
    assert (found.request.get("mem"), card_of(found), found.moves) == ("93G", [("T4", 16)], False)


def test_time_that_cannot_be_doubled_grows_to_the_partitions_limit():
    found = retried("--gres=gpu:t4:1 -t 30:00:00", "mixed01", TIME, limit_minutes=1800)
    assert (found.request.get("time"), found.moves, found.notes) == ("2-00:00:00", False, ())


def test_a_job_at_its_partitions_time_limit_moves_to_a_longer_one():
    found = retried("-p debug --gres=gpu:RTX2080:1 -t 30", "rtx01", TIME, limit_minutes=30)
    assert (found.request.get("partition"), found.request.get("time"), found.moves) == ("gpu", "01:00:00", True)


def test_the_demands_of_an_arrays_tasks_add_up():
    found = retried("--gres=gpu:t4:1", "mixed01", RAM, TIME, VRAM)
    assert (found.request.get("mem"), found.request.get("time"), found.moves) == ("16G", "00:40:00", True)
    assert card_of(found) == [("V100", 32)]


@pytest.mark.parametrize(("diagnosis", "unknown"), [(RAM, {"memory": 0}), (TIME, {"limit_minutes": None})])
def test_what_slurm_has_no_figure_for_is_not_doubled(diagnosis, unknown):
    found = retried("--gres=gpu:t4:1", "mixed01", diagnosis, **unknown)
    assert (found.request.get("mem"), found.request.get("time"), found.notes) == ("8G", "20", ())


def test_the_node_that_the_log_blames_joins_those_that_were_excluded():
    blamed = Diagnosis(hardware.BAD_GPU, details=Details(node="rtx02"))
    found = retried("--gres=gpu:RTX2080:1 -x amp01", "rtx02", blamed, blamed._replace(trouble=capacity.RAM_FULL))
    assert (found.request.get("exclude"), found.bad_nodes, found.notes) == ("amp01,rtx02", ("rtx02",), ())


@pytest.mark.parametrize(("nodes", "bad"), [("wina winb", ("wina",)), ("winb", ())])
def test_without_a_name_in_the_log_the_jobs_node_that_is_out_of_service_is_blamed(nodes, bad):
    assert retried("-p win --gres=gpu:1", nodes, Diagnosis(slurm.NODE_FAILED), snapshot=BUSY).bad_nodes == bad


@pytest.mark.parametrize(
    ("wanted_gib", "card"), [(2, ("V100", 32)), (31.5, ("V100", 32)), (32, ("A100", 40)), (60, ("A100", 80))]
)
def test_the_next_card_is_the_smallest_that_holds_the_allocation_that_failed(wanted_gib, card):
    full = VRAM._replace(details=Details(wanted_mib=wanted_gib * GIB))
    assert card_of(retried("--gres=gpu:t4:1", "mixed01", full)) == [card]


@pytest.mark.parametrize(
    ("details", "card"),
    [
        (Details(held_mib=14 * GIB, wanted_mib=2 * GIB), ("V100", 32)),
        (Details(held_mib=14 * GIB, wanted_mib=20 * GIB), ("A100", 40)),
        (Details(lacking_mib=40 * GIB), ("A100", 80)),
    ],
)
def test_the_next_card_holds_what_the_program_had_too(details, card):
    assert card_of(retried("--gres=gpu:t4:1", "mixed01", VRAM._replace(details=details))) == [card]


@pytest.mark.parametrize(("reported", "card"), [(12198, ("T4", 16)), (16276, ("V100", 32)), (None, ("V100", 32))])
def test_the_log_tells_which_size_of_its_model_the_card_was(reported, card):
    full = VRAM._replace(details=Details(card_mib=reported))
    assert card_of(retried("--gres=gpu:p100:1", "mixed01", full)) == [card]


def test_a_larger_card_comes_in_the_same_number_and_without_the_old_node():
    found = retried("--gres=gpu:a100:3 -w amp01 -C 40gb", "amp01", VRAM, gpus=3)
    assert (found.request.get("gres"), found.request.get("nodelist")) == ("gpu:a100:3", None)
    assert card_of(found) == [("A100", 80)]


def test_a_share_of_a_card_that_was_full_becomes_one_whole_card():
    found = retried("-p debug --gres=shard:4", "shard01", Diagnosis(capacity.VRAM_IN_USE), gpus=0)
    assert (found.request.get("gres"), found.moves) == ("gpu:l40s:1", True)


def test_a_whole_card_that_something_else_had_filled_is_kept():
    found = retried("--gres=gpu:t4:1", "mixed01", Diagnosis(capacity.VRAM_IN_USE))
    assert (card_of(found), found.moves, found.notes) == ([("T4", 16)], False, ())


def test_less_time_on_the_larger_card_is_said():
    found = retried("-p win --gres=gpu:1 -t 3-0", "wina", VRAM, limit_minutes=4320)
    assert found.notes == ("that card can be had for 2 days at most, and the job had 3 days",)


def test_a_larger_card_is_no_use_for_less_time_than_the_job_had_already_run():
    found = retried("-p win --gres=gpu:1 -t 3-0", "wina", VRAM, limit_minutes=4320, seconds=48 * 3600)
    assert found.notes == ("no larger card is known to take this job, so it must use less VRAM first",)


@pytest.mark.parametrize(
    ("details", "card"),
    [
        (Details(lowest_capability=8.9), ("L40S", 48)),
        (Details(lowest_capability=8.0), ("A100", 40)),
        (Details(highest_capability=7.0), ("V100", 32)),
        (Details(highest_capability=6.0), ("P100", 12, 16)),
    ],
)
def test_the_next_card_is_within_what_the_program_was_built_for(details, card):
    found = retried("--gres=gpu:t4:1", "mixed01", Diagnosis(hardware.NOT_BUILT_FOR_CARD, details=details))
    assert card_of(found) == [card]


def test_a_very_new_card_that_the_program_was_not_built_for_gives_way_to_an_older_one():
    found = retried("-p debug --gres=gpu:l40s:1", "shard01", Diagnosis(hardware.NOT_BUILT_FOR_CARD))
    assert card_of(found) == [("A100", 80)]  # and not the one of 40 GB, since it had 48


def test_where_no_card_is_new_enough_it_says_so():
    found = retried("--gres=gpu:a100:1", "amp01", Diagnosis(hardware.CARD_TOO_OLD))
    assert found.notes == ("no other card here is known to suit it, so the program has to change first",)
    assert (card_of(found), found.moves) == ([("A100", 40)], False)
