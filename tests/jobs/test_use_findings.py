"""What a review says of a job's end, and of what it held and did not use."""

import pytest

from gputui.jobs import review
from gputui.jobs.gpu_use import use_over
from gputui.jobs.logs.diagnosis import Diagnosis
from gputui.jobs.logs.troubles import capacity, slurm
from gputui.jobs.next_request import kinds_used
from gputui.jobs.submission import PastSubmission
from gputui.model.job_record import JobStep
from gputui.model.site import Site
from gputui.model.usage import Device, Moment
from tests.jobs.past_jobs import GIB, job_of, usage_of
from tests.support import IDLE, cluster_of, request_of

WELL, FAILED = job_of(state="COMPLETED"), job_of()
FINE, VRAM = Diagnosis(), Diagnosis(capacity.VRAM_FULL)
FULLY_USED = {"cpu_seconds": 8 * 3600, "peak_memory": 30 * GIB, "gpu_load": 0.9}


def told(job=WELL, diagnosis=FINE, **figures):
    return [finding.message for finding in review.use_findings(job, usage_of(**FULLY_USED | figures), diagnosis)]


def test_memory_is_unused_below_half_of_more_than_two_gib():
    assert told(peak_memory=15 * GIB) == ["it used 15G of its 32G of RAM; a smaller request starts sooner"]
    assert told(peak_memory=16 * GIB) == told(peak_memory=10, memory=2048) == []
    assert len(told(peak_memory=10, memory=2049)) == 1


def test_a_job_that_ran_out_of_memory_is_not_told_to_ask_for_less():
    assert told(FAILED, Diagnosis(capacity.RAM_FULL), peak_memory=GIB) == []
    assert told(FAILED, peak_memory=GIB, killed_for_memory=True) == []


def test_cpus_are_unused_below_half_of_more_than_two():
    assert told(cpu_seconds=3.9 * 3600) == ["it kept 3.9 of its 8 CPUs busy"]
    assert told(cpu_seconds=0, cpus=3) == ["it kept 0.0 of its 3 CPUs busy"]
    assert told(cpu_seconds=4 * 3600) == told(cpu_seconds=0, cpus=2) == []


def test_time_is_unused_below_a_quarter_of_more_than_half_an_hour():
    assert told(seconds=3481) == ["it took 59 min of 4 h; a shorter job slips into gaps"]
    assert told(seconds=1, limit_minutes=31) == ["it took 1 min of 31 min; a shorter job slips into gaps"]
    assert told(seconds=3600) == told(seconds=1, limit_minutes=30) == told(seconds=1, limit_minutes=None) == []


@pytest.mark.parametrize(
    ("job", "diagnosis"),
    [(FAILED, FINE), (WELL, VRAM), (job_of(state="RUNNING"), FINE), (job_of(state="COMPLETED", restarts=1), FINE)],
)
def test_time_is_not_called_unused_unless_one_run_did_all_the_work(job, diagnosis):
    assert told(job, diagnosis, seconds=600) == []


@pytest.mark.parametrize(("load", "is_idle"), [(0, True), (0.049, True), (0.05, False)])
def test_a_gpu_is_idle_below_five_percent(load, is_idle):
    concerns = review.gpu_concerns(usage_of(gpu_load=load), use_over([]))
    assert [concern.message[:24] for concern in concerns] == ["the GPU was all but idle"] * is_idle


@pytest.mark.parametrize(
    ("job", "diagnosis", "seconds", "is_judged"),
    [
        (FAILED, FINE, 299, False),
        (FAILED, FINE, 300, True),
        (WELL, VRAM, 299, False),
        (WELL, FINE, 10, True),
        (job_of(state="RUNNING"), FINE, 10, True),
    ],
)
def test_a_job_that_died_within_five_minutes_is_not_judged_by_its_use(job, diagnosis, seconds, is_judged):
    assert bool(told(job, diagnosis, seconds=seconds, cpu_seconds=1)) == is_judged


@pytest.mark.parametrize(
    ("figures", "lacking"),
    [
        ({"cpu_seconds": None}, "CPU use"),
        ({"cpu_seconds": None, "peak_memory": None}, "CPU use or RAM use"),
        ({"gpu_load": None}, "GPU load; `gputui build --script --monitor` logs the GPU's"),
    ],
)
def test_what_was_not_measured_is_named(figures, lacking):
    assert told(**figures) == [f"Slurm has no figure for {lacking}"]


def test_no_gpu_load_is_missed_without_a_gpu_or_where_its_memory_was_measured():
    assert told(gpu_load=None, gpus=0) == told(gpu_load=None, gpu_memory=500) == []


@pytest.mark.parametrize(
    ("job", "diagnosis", "figures", "is_explained"),
    [
        (WELL, FINE, {"peak_memory": 32 * GIB + 1}, True),
        (WELL, FINE, {"peak_memory": 32 * GIB}, False),
        (WELL, FINE, {"peak_memory": 40 * GIB, "memory": 0}, False),
        (WELL, VRAM, {"peak_memory": 40 * GIB}, False),
        (FAILED, FINE, {"peak_memory": 40 * GIB}, False),
    ],
)
def test_more_ram_than_it_had_is_explained_only_for_a_job_that_went_well(job, diagnosis, figures, is_explained):
    assert len(list(review.memory_notes(job, usage_of(**figures), diagnosis))) == is_explained


@pytest.mark.parametrize(("state", "severity"), [("FAILED", "error"), ("COMPLETED", "warning"), ("RUNNING", "warning")])
@pytest.mark.parametrize(
    ("diagnosis", "killed", "words"),
    [
        (Diagnosis(capacity.RAM_FULL), False, "it ran out of its 32G of system RAM"),
        (FINE, True, "it ran out of its 32G of system RAM"),
        (VRAM, False, "the GPU ran out of VRAM."),
    ],
)
def test_running_out_of_memory_is_only_a_warning_for_a_job_that_went_on(state, severity, diagnosis, killed, words):
    found = review.death_finding(job_of(state=state), usage_of(killed_for_memory=killed), diagnosis, None, Site())
    assert (found.message[: len(words)], found.severity) == (words, severity)


def test_a_full_gpu_is_told_with_its_size_unless_it_was_a_share():
    def message(usage):
        return review.death_finding(FAILED, usage, VRAM, *kinds_used(cluster_of(IDLE), usage), Site()).message

    assert message(usage_of()).startswith("the GPU ran out of its 40 GB of VRAM.")
    assert message(usage_of("--gres=shard:2", nodes=("shard01",))).startswith("the GPU ran out of VRAM.")


@pytest.mark.parametrize(
    ("state", "diagnosis", "words"),
    [
        ("TIMEOUT", FINE, "it reached its time limit of 4 h:"),
        ("CANCELLED", Diagnosis(slurm.PREEMPTED), "another job pushed it aside:"),
        ("FAILED", FINE, "it ended as FAILED (exit code 3:0),"),
    ],
)
def test_another_bad_end_is_told_with_its_figures(state, diagnosis, words):
    assert review.death_finding(
        job_of(state=state), usage_of(exit_code="3:0"), diagnosis, None, Site()
    ).message.startswith(words)


def test_a_failure_is_not_told_twice():
    step = JobStep("0", "FAILED", "1:0", True)
    death = review.death_finding(WELL, usage_of(), VRAM, None, Site())
    assert list(review.hidden_failure(WELL, VRAM, death)) == []
    assert list(review.hidden_failure(job_of(failed_step=step), VRAM, None)) == []


def monitored(*samples):
    use = use_over([Moment(0, (Device("0", "A100", memory_used=used, load=load),)) for load, used in samples])
    usage = review.with_gpu_use(usage_of(gpu_load=0.1, gpu_memory=7, gpu_source="Slurm"), use, "mean, from --monitor")
    return usage.gpu_load, usage.gpu_memory, usage.gpu_source


def test_the_monitor_gives_the_mean_load_and_the_peak_memory():
    assert monitored((0, 100), (None, 900), (0.5, None), (1, 300)) == (0.5, 900, "mean, from --monitor")
    assert monitored((0.25, None)) == (0.25, None, "mean, from --monitor")


def test_slurms_figures_stay_where_the_monitor_has_none():
    assert monitored((None, 900)) == (0.1, 900, "Slurm")
    assert monitored((None, None)) == monitored() == (0.1, 7, "Slurm")


@pytest.mark.parametrize(
    ("options", "defaults"),
    [
        ("", ["mem", "cpus-per-task"]),
        ("--mem-per-gpu=4G", ["cpus-per-task"]),
        ("--cpus-per-gpu=2", ["mem"]),
        ("--mem=0 -c2", ["mem"]),
        ("--mem=1G -c2", []),
    ],
)
def test_what_a_job_left_to_the_defaults(options, defaults):
    assert review.left_to_defaults(PastSubmission(directives=request_of(options))) == defaults


def test_nothing_is_taken_for_a_default_where_the_script_is_unknown():
    assert review.left_to_defaults(PastSubmission(unknown="it is gone")) == []


@pytest.mark.parametrize(
    ("accounted", "submitted", "whole"),
    [
        ("--gres=gpu:2", "--gpus=t4:4", "--gres=gpu:t4:2"),
        ("--gres=gpu:t4:2", "--gres=gpu:2", "--gres=gpu:t4:2"),
        ("", "--gres=gpu:t4:2", "--gres=gpu:t4:2"),
        ("", "-N2 --gpus=6", "--gres=gpu:3"),
        ("", "--gres=shard:5", "--gres=shard:5"),
        ("", "--gres=gpu:0", ""),
        ("", "-x amp01 --reservation=course --mem=1G", "-x amp01 --reservation=course"),
    ],
)
def test_what_the_accounting_drops_is_taken_from_the_script(accounted, submitted, whole):
    usage = review.with_submitted_options(cluster_of(IDLE), usage_of(accounted), request_of(submitted))
    assert usage.request == request_of(whole)
