"""What sacct said of real jobs, recorded by tests/lab/record_jobs. A change to a row stands for another ending."""

import shutil

import pytest

from gputui.scripts.vendors import monitor_log
from tests.cli.conftest import slurm  # noqa: F401
from tests.support import RECORDED, codes

IDS = {"modest": 28, "cuda": 29, "failed": 30, "steps": 31}
TOOK_7_S_OF_4_H, CPU_TIME, PEAK = "|7|240|", "00:00.225", "142280K"  # in the rows of "modest"


@pytest.fixture
def review(gputui, slurm, fake, tmp_path):  # noqa: F811
    def run(name, changes=None, flags=("--json",)):
        rows = (RECORDED / "review" / f"{name}.txt").read_text().replace("\x1f", "|")
        for old, new in (changes or {}).items():
            assert old in rows
            rows = rows.replace(old, new)
        (tmp_path / "rows").write_text(rows.replace("|", "\x1f"))
        slurm()
        fake("sacct", "cat rows")
        return gputui("review", *flags, IDS[name])

    return run


def option(answer, name):
    return dict(word.split("=", 1) for word in answer["options"])[f"--{name}"]


def test_a_job_that_used_little(review):
    answer = review("modest").json
    assert answer["cpu_efficiency"] == pytest.approx(0.225 / (7 * 8))
    assert answer["memory_efficiency"] == pytest.approx(142280 / 1024 / 65536, rel=0.01)
    assert codes(answer) == {"unused-memory", "unused-cpus", "unused-time", "not-measured"}
    assert {"--mem=2G", "--cpus-per-task=2", "--time=00:15:00", "--gres=gpu:a100:1"} < set(answer["options"])


@pytest.mark.parametrize("peak", ["60G", "120G"])
def test_a_job_that_went_well_is_never_told_to_ask_for_more_ram(review, peak):
    answer = review("modest", {PEAK: peak}).json
    assert option(answer, "mem") == "64G"
    assert any("file cache" in note for note in answer["notes"]) == (peak == "120G")


def test_a_mig_slice_has_a_peak_of_vram_and_is_not_told_to_monitor(review, tmp_path):
    (tmp_path / monitor_log("28")).write_text("0, [N/A], 38, 19968\n0, [N/A], 9000, 19968\n")
    answer = review("modest").json
    assert (answer["gpu_load"], answer["gpu_memory_mib"], "not-measured" in codes(answer)) == (None, 9000, False)


def test_steps_that_overlap_add_up(review):
    assert review("steps").json["memory_efficiency"] == pytest.approx((21556 + 139048 + 139196) / 2**20, rel=0.01)


def test_the_log_is_found_by_its_pattern_and_a_larger_card_is_asked_for(review):
    shutil.copy(RECORDED / "review" / "run-0029.log", ".")
    ran = review("cuda")
    assert ran.status == 1
    assert "the GPU ran out of its 16 GB of VRAM" in ran.json["findings"][0]["message"]
    assert option(ran.json, "gres") == "gpu:a100:1"


def test_a_job_that_failed_is_asked_for_again_as_it_was(review):
    answer = review("failed").json
    assert "FAILED (exit code 3:0)" in answer["findings"][0]["message"]
    asked = [option(answer, name) for name in ("nodes", "ntasks-per-node", "gres", "cpus-per-task", "mem", "time")]
    assert asked == ["2", "2", "gpu:RTX2080:1", "1", "4G", "01:00:00"]


def gpu_use(percent):
    return {"pages=0": f"gres/gpumem=10G,gres/gpuutil={percent}"}


@pytest.mark.parametrize(
    ("changes", "code", "is_found"),
    [
        ({PEAK: "32767M"}, "unused-memory", True),
        ({PEAK: "32768M"}, "unused-memory", False),
        ({"mem=64G": "mem=2049M"}, "unused-memory", True),
        ({"mem=64G": "mem=2G"}, "unused-memory", False),
        ({CPU_TIME: "00:27.900"}, "unused-cpus", True),
        ({CPU_TIME: "00:28"}, "unused-cpus", False),
        ({"cpu=8": "cpu=3"}, "unused-cpus", True),
        ({"cpu=8": "cpu=2"}, "unused-cpus", False),
        ({TOOK_7_S_OF_4_H: "|3599|240|"}, "unused-time", True),
        ({TOOK_7_S_OF_4_H: "|3600|240|"}, "unused-time", False),
        ({TOOK_7_S_OF_4_H: "|7|31|"}, "unused-time", True),
        ({TOOK_7_S_OF_4_H: "|7|30|"}, "unused-time", False),
        (gpu_use(4), "idle-gpu", True),
        (gpu_use(5), "idle-gpu", False),
        (gpu_use(5), "not-measured", False),
        ({"gres/gpu:a100=1,gres/gpu=1,": ""}, "not-measured", False),
        ({"COMPLETED": "OUT_OF_MEMORY"}, "unused-memory", False),
    ],
)
def test_where_each_finding_begins(review, changes, code, is_found):
    assert (code in codes(review("modest", changes).json)) == is_found


@pytest.mark.parametrize(
    ("name", "changes", "asked", "value"),
    [
        ("modest", {PEAK: "8G"}, "mem", "10G"),  # a quarter more
        ("modest", {PEAK: "8193M"}, "mem", "11G"),
        ("modest", {CPU_TIME: "00:28"}, "cpus-per-task", "5"),
        ("modest", {CPU_TIME: "00:56"}, "cpus-per-task", "8"),  # never more than it had
        ("modest", {TOOK_7_S_OF_4_H: "|3600|240|"}, "time", "01:30:00"),  # half as long again
        ("modest", {TOOK_7_S_OF_4_H: "|3601|240|"}, "time", "01:45:00"),
        ("modest", {TOOK_7_S_OF_4_H: "|14000|240|"}, "time", "04:00:00"),
        ("modest", {"COMPLETED": "TIMEOUT", "|7|240|": "|7|1|"}, "time", "00:02:00"),
        ("modest", {"COMPLETED": "TIMEOUT"}, "time", "04:00:00"),  # after 7 s, so its time was not what it lacked
        ("failed", {"FAILED": "OUT_OF_MEMORY"}, "mem", "8G"),  # twice each node's
    ],
)
def test_the_next_request(review, name, changes, asked, value):
    assert option(review(name, changes).json, asked) == value


@pytest.mark.parametrize(
    ("changes", "share"),
    [({CPU_TIME: "10:00"}, "cpu_efficiency"), ({PEAK: "70G"}, "memory_efficiency"), (gpu_use(150), "gpu_load")],
)
def test_no_share_is_over_the_whole(review, changes, share):
    assert review("modest", changes).json[share] == 1


def test_a_job_whose_end_has_not_reached_the_accounting(review):
    ran = review("modest", {"COMPLETED": "RUNNING"})
    assert (ran.status, "do not have its end yet" in ran.err) == (3, True)


def test_cpu_time_in_days(review):
    answer = review("modest", {TOOK_7_S_OF_4_H: "|86400|2880|", CPU_TIME: "1-02:03:04"}).json
    assert answer["cpu_efficiency"] == pytest.approx(93784 / (8 * 86400), rel=1e-9)


def test_the_printed_review(review):
    changes = {TOOK_7_S_OF_4_H: "|1800|240|", CPU_TIME: "01:00:00", PEAK: "16G", **gpu_use(50)}
    printed = " ".join(review("modest", changes, flags=()).out.split())
    for words in (
        "CPUs [#####...............] 25% 2.0 of 8 busy",
        "RAM [#####...............] 25% 16G of 64G",
        "GPU load [##########..........] 50%",
        "VRAM [#####...............] 25% 10G of 40G",
        "it took 30 min of 4 h",
    ):
        assert words in printed
