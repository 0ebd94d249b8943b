"""The makers' tools are stand-ins, which print the formats of their manuals."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.host.probes import samples_in
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.site import Site
from gputui.scripts.batch import batch_script
from gputui.scripts.vendors import AMD, INTEL, NVIDIA, VENDORS
from tests.support import IDLE, altered


def monitor_samples(text):
    return [gpu for line in text.splitlines() for gpu in samples_in(line)]


def passes_the_check(vendor, **variables):
    script = batch_script(Request({}, ("true",)), ScriptOptions(check_gpus=True), Site(), vendor, None)
    ran = subprocess.run(["bash", "-c", script], env={"PATH": os.environ["PATH"], **variables}, capture_output=True)
    return ran.returncode == 0


@pytest.mark.parametrize("variable", ["ZE_AFFINITY_MASK", "ROCR_VISIBLE_DEVICES", "SLURM_JOB_GPUS"])
def test_a_card_of_unknown_make_passes_whatever_slurm_sets(fake, variable):
    fake("nvidia-smi", "exit 9")
    assert passes_the_check(NVIDIA, **{variable: "0"})


@pytest.mark.parametrize("vendor", VENDORS, ids=lambda vendor: vendor.variable)
def test_the_check_stops_a_job_without_a_working_gpu(fake, vendor):
    assert passes_the_check(vendor, **{vendor.variable: "0"})
    assert not passes_the_check(vendor)
    assert not passes_the_check(vendor, SLURM_JOB_GPUS="0", **{vendor.variable: ""})
    tool = vendor.listings[-1].split()[0]
    fake(tool, "exit 9")
    assert not passes_the_check(vendor, **{vendor.variable: "0"})
    fake(tool, "true")
    assert passes_the_check(vendor, **{vendor.variable: "0"})


def test_intel_cards_get_their_own_tools(gputui, tmp_path):
    snapshot = altered(tmp_path, IDLE, nodes=("t4", "max1100"))
    words = ["--gres=gpu:max1100:1", "--apptainer", "x.sif", "--monitor", "--check-gpus", "--", "x"]
    script = gputui("build", "--from", snapshot, *words).out
    assert INTEL.sampler in script
    assert "nvidia" not in script
    assert "apptainer exec x.sif x" in script


def test_review_reads_what_xpu_smi_logs():
    log = "Timestamp, DeviceId, GPU Utilization (%), GPU Memory Used (MiB)\n06:14:46.000,    1, 50.00, 2048.50\n"
    assert [(gpu.index, gpu.load, gpu.memory_used) for gpu in monitor_samples(log)] == [("1", 0.5, 2048.5)]


def sampled(fake, vendor, **variables):
    """What `review` reads after one round of the sampler."""
    fake("sleep", "kill $PPID")
    script = f"set -eo pipefail\n{vendor.sampler}"
    ran = subprocess.run(["bash", "-c", script], env=os.environ | variables, capture_output=True, text=True)
    return [(gpu.load, gpu.memory_used, gpu.memory_total) for gpu in monitor_samples(ran.stdout)]


MIG_LIST = """\
GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aaaa)
  MIG 2g.20gb     Device  0: (UUID: MIG-a0)
GPU 1: NVIDIA A100-SXM4-80GB (UUID: GPU-bbbb)
  MIG 2g.20gb     Device  0: (UUID: MIG-b0)
  MIG 2g.20gb     Device  1: (UUID: MIG-b1)
"""
MIG_TABLE = """\
|   1  NVIDIA A100-SXM4-80GB          On  |   00000000:C1:00.0 Off |                   On |
| N/A   29C    P0             42W /  300W |   24205MiB /  81920MiB |     N/A      Default |
| MIG devices:                                                                |
| GPU  GI  CI  MIG |         Memory-Usage |        Vol|         Shared        |
|      ID  ID  Dev |           BAR1-Usage | SM     Unc| CE  ENC  DEC  OFA  JPG|
|==================+======================+===========+=======================|
|  0    3   0   0  |     13MiB / 19968MiB | 28      0 |  2   0    1    0    0 |
|                  |      2MiB / 32767MiB |           |                       |
|  1    3   0   0  |  14366MiB / 19968MiB | 28      0 |  2   0    1    0    0 |
|                  |      4MiB / 32767MiB |           |                       |
|  1    5   0   1  |   9826MiB / 19968MiB | 28      0 |  2   0    1    0    0 |
|                  |      2MiB / 32767MiB |           |                       |
| Processes:                                                                  |
|    1    5    0      12345      C   python                           9800MiB |
"""


@pytest.mark.parametrize(("visible", "used"), [("MIG-b1", [9826]), ("MIG-a0,MIG-b0", [13, 14366])])
def test_a_mig_slice_gives_its_own_memory_and_no_load(fake, visible, used):
    Path("list").write_text(MIG_LIST)
    Path("table").write_text(MIG_TABLE)
    fake("nvidia-smi", "case $1 in -L) cat list;; '') cat table;; *) echo No devices were found; exit 6;; esac")
    assert sampled(fake, NVIDIA, CUDA_VISIBLE_DEVICES=visible) == [(None, mib, 19968) for mib in used]


def rocm_smi(loads):
    memory = {"VRAM Total Memory (B)": str(16368 * 2**20), "VRAM Total Used Memory (B)": str(14569 * 2**20)}
    return json.dumps({f"card{at}": {"GPU use (%)": str(load), **memory} for at, load in enumerate(loads)})


def amd_smi(loads, around=lambda cards: cards):
    memory = {
        f"{name}_vram": {"value": mib, "unit": "MB"}
        for name, mib in (("total", 16368), ("used", 14569), ("free", 1799), ("total_visible", 256))
    }
    cards = [
        {
            "gpu": at,
            "usage": {"gfx_activity": {"value": load, "unit": "%"}, "jpeg_activity": ["N/A"] * 32},
            "mem_usage": memory,
        }
        for at, load in enumerate(loads)
    ]
    return json.dumps(around(cards), indent=4)


@pytest.mark.parametrize("loads", [[0, 0, 95, 0], [95]], ids=["all the node's cards", "only the job's"])
@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("rocm-smi", rocm_smi),
        ("amd-smi", amd_smi),
        ("amd-smi", lambda loads: amd_smi(loads, lambda x: {"gpu_data": x})),
    ],
)
def test_only_the_jobs_amd_cards_are_sampled(fake, tool, answer, loads):
    Path("answer").write_text(answer(loads))
    fake(tool, "cat answer")
    assert sampled(fake, AMD, SLURM_JOB_GPUS="2", ROCR_VISIBLE_DEVICES="0") == [(0.95, 14569, 16368)]


def test_doctor_reads_amd_smi(gputui, fake):
    Path("metric").write_text(amd_smi([42]))
    Path("static").write_text(json.dumps([{"gpu": 0, "asic": {"market_name": "AMD Radeon RX 7800 XT"}}], indent=4))
    fake("amd-smi", 'cat "$1"')
    (gpu,) = gputui("doctor", "--json").json["gpus"]
    assert (gpu["model"], gpu["load"], gpu["memory_used_mib"]) == ("AMD Radeon RX 7800 XT", 0.42, 14569)


PIECES = ['"gpu":', '"gfx_activity":', '{"value":', '"card0":', '"N/A"', "gpus=", *'{}[],. \n07"']


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_a_log_that_is_cut_or_garbled_gives_figures_or_nothing(text):
    assert all(gpu.index.isdecimal() and (gpu.load or 0) >= 0 for gpu in monitor_samples(f"gpus=0 {text}"))
