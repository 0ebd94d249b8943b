"""Records that the lab cannot make: other releases, GPU load, several hosts."""

import pytest

from gputui.slurm import history, log_names
from gputui.slurm.usage import usage_of
from tests.slurm import listings

JOB = {"JobID": "21_13", "JobIDRaw": "22", "State": "COMPLETED", "Partition": "gpu", "ElapsedRaw": "60"}
JOB |= {"AllocTRES": "cpu=8,mem=16G,gres/gpu=4", "NodeList": "n[1-2]", "JobName": "nm", "User": "me"}
JOB |= {"Restarts": "1", "SLUID": "s14NM"}


@pytest.fixture
def usage(fake):
    def read(steps, release=(24, 11)):
        rows = [
            JOB,
            *({"JobID": f"21_13.{number}", "JobIDRaw": f"22.{number}", **step} for number, step in enumerate(steps)),
        ]
        fake("sacct", listings.sacct(rows))
        past = history.JobHistory(None, release)
        past.read_accounting("21_13")
        return usage_of(past, "22")

    return read


def step(start, end, used="mem=1G", nodes="n1", most=""):
    times = {"Start": f"2026-01-01T10:00:{start:02}", "End": f"2026-01-01T10:00:{end:02}"}
    return times | {"TRESUsageInTot": used, "TRESUsageInMax": most, "NodeList": nodes}


@pytest.mark.parametrize(
    ("steps", "in_all", "on_a_node"),
    [
        ([step(0, 9), step(1, 9), step(2, 8)], 3072, 3072),
        ([step(0, 30), step(0, 10), step(10, 20), step(20, 30)], 2048, 2048),
        ([step(5, 5)], 1024, 1024),
        ([step(0, 9, "mem=4G"), step(0, 9, "mem=2G", "n[1-2]")], 6144, 5120),
    ],
)
def test_steps_that_overlap_hold_their_memory_together(usage, steps, in_all, on_a_node):
    found = usage(steps)
    assert (found.peak_memory, found.peak_node_memory) == (in_all, on_a_node)


@pytest.mark.parametrize("release", [(23, 2), (23, 11), (24, 5)])
@pytest.mark.parametrize("count", [1, 4])
def test_gpu_use_is_for_each_gpu_on_every_release(usage, release, count):
    together = f"gres/gpuutil={200 // count},gres/gpumem={8 // count}G"
    found = usage([step(0, 9, together, most="gres/gpuutil=50,gres/gpumem=2G")] * count, release)
    assert (found.gpu_load, found.gpu_memory) == (0.5, 2048)


@pytest.mark.parametrize(
    ("pattern", "release", "name"),
    [
        ("%A_%a_%b_%J_%N_%n_%r_%S_%s_%t_%u_%x", (22, 5), "21_13_%b_22_n1_0_%r_%S_batch_0_me_nm"),
        ("%b_%r_%S", (26, 5), "3_1_s14NM"),
        ("%%j_%z_%5j_%12j_%9x_%3t_%3s", (22, 5), "%j_%z_00022_0000000022_nm_000_batch"),
        (r"c\%j_%j", (22, 5), "c%j_%j"),
        (r"b\\_%j", (22, 5), r"b\_%j"),
        (r"b\\_%j", (26, 5), "b_%j"),
    ],
)
def test_the_name_of_a_log(pattern, release, name):
    assert log_names.expand(pattern, log_names.symbols_of(JOB, "n1", release), release) == name
