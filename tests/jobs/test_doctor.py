"""The vendors' tools are stand-ins here, which print the formats that we ask the real ones for, or a real H200's."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from gputui.host import process
from gputui.jobs.doctor import Framework, ProbedHost, check_up
from gputui.model.usage import Device
from tests.support import codes

H200 = Path(__file__).parent / "h200"
IN_JOB = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "SLURM_JOB_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "0,1"}
NVIDIA = (
    "echo '0, GPU-aa, NVIDIA A100-SXM4-80GB, 41000, 81920, 97'; echo '1, GPU-bb, NVIDIA A100-SXM4-80GB, 4, 81920, 0'"
)


@pytest.fixture
def doctor(gputui, monkeypatch):
    def run(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert gputui("doctor").out
        return gputui("doctor", "--json").json

    return run


@pytest.fixture
def torch(fake, tmp_path):
    def install(cuda, sees):
        (tmp_path / "torch.py").write_text(
            f"__version__ = '2.5'\nclass version: cuda = {cuda!r}\n"
            f"class cuda:\n is_available = lambda: {bool(sees)}\n device_count = lambda: {sees}"
        )
        fake("python", f'exec {sys.executable} -S "$@"')

    return install


def test_outside_a_job_and_on_the_login_node(doctor):
    assert codes(doctor()) == {"not-in-job"}
    assert codes(doctor(SLURM_JOB_ID="7", SLURM_JOB_NODELIST="n1")) == {"on-login-node"}
    assert codes(doctor(SLURMD_NODENAME="n1")) == {"no-gpu-granted"}


def test_the_table_from_the_frameworks_index_to_the_device(doctor, fake, torch):
    fake("nvidia-smi", NVIDIA)
    torch("12.4", 2)
    answer = doctor(**IN_JOB)
    assert [(gpu["index"], gpu["physical"], gpu["load"]) for gpu in answer["gpus"]] == [(0, "2", 0.97), (1, "3", 0)]
    assert [(found["code"], found["message"][:6]) for found in answer["findings"]] == [("idle-gpu", "cuda:1")]


@pytest.mark.parametrize(("cuda", "code"), [(None, "cpu-only-build"), ("12.4", "framework-blind")])
def test_a_framework_that_sees_nothing(doctor, fake, torch, cuda, code):
    fake("nvidia-smi", NVIDIA)
    torch(cuda, 0)
    assert code in codes(doctor(**IN_JOB))


def test_a_variable_that_the_user_overwrote(doctor):
    assert "devices-mismatch" in codes(doctor(**IN_JOB | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}))


def test_amd(doctor, fake):
    card = {"Card Series": "AMD Instinct MI300X", "GPU use (%)": "80", "VRAM Total Memory (B)": str(192 * 2**30)}
    fake("rocm-smi", f"echo '{json.dumps({'card0': card, 'card1': card})}'")
    assert [(gpu["model"], gpu["memory_total_mib"]) for gpu in doctor(**IN_JOB)["gpus"]] == [
        (card["Card Series"], 196608)
    ] * 2


@pytest.mark.parametrize(
    ("body", "words"), [(None, "on your PATH"), ("sleep 60", "no answer"), ("echo NVML >&2; exit 9", "NVML")]
)
def test_a_tool_that_is_missing_hangs_or_fails(doctor, fake, monkeypatch, body, words):
    monkeypatch.setattr("gputui.host.probes.TOOL_SECONDS", 0.5)
    if body:
        fake("nvidia-smi", body)
    assert any(found["code"] == "no-gpu-tool" and words in found["message"] for found in doctor(**IN_JOB)["findings"])


def test_a_healthy_intel_job(doctor, fake, tmp_path):
    fake("xpu-smi", """echo 'Device ID,Device Name,Memory Physical Size'; echo '0,"Max 1100","49136.00 MiB"'""")
    (tmp_path / "torch.py").write_text(
        "class version: cuda, xpu = None, '20250101'\nclass cuda: is_available = lambda: False\n"
        "class xpu: is_available, device_count = lambda: True, lambda: 1"
    )
    fake("python", f'exec {sys.executable} -S "$@"')
    answer = doctor(SLURM_JOB_ID="7", SLURMD_NODENAME="n1", SLURM_JOB_GPUS="2", ZE_AFFINITY_MASK="0")
    assert answer["findings"] == []
    assert [(gpu["physical"], gpu["model"], gpu["memory_total_mib"]) for gpu in answer["gpus"]] == [
        ("2", "Max 1100", 49136)
    ]


@pytest.fixture
def h200(fake):
    def replay(name, status=0):
        fake("nvidia-smi", f"printf %s {shlex.quote((H200 / name).read_text())}; exit {status}")

    return replay


ONE_GPU = IN_JOB | {"SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": "0"}


@pytest.mark.parametrize("visible", ["0", "GPU-9c34742f-fb19-38b1-83dd-0a831ac29e10"])
@pytest.mark.parametrize(
    ("state", "used", "load", "found"), [("busy", 21455, 0.98, set()), ("idle", 0, 0, {"idle-gpu"})]
)
def test_a_real_card(doctor, h200, torch, visible, state, used, load, found):
    h200(f"query-{state}.csv")
    torch("13.0", 1)
    answer = doctor(**ONE_GPU | {"CUDA_VISIBLE_DEVICES": visible})
    (gpu,) = answer["gpus"]
    assert (gpu["model"], gpu["memory_total_mib"], gpu["physical"]) == ("NVIDIA H200", 143771, "0")
    assert (gpu["memory_used_mib"], gpu["load"], codes(answer)) == (used, load, found)


def test_an_idle_card_outside_a_job_is_not_held(doctor, h200, torch):
    h200("query-idle.csv")
    torch("13.0", 1)
    assert codes(doctor()) == {"not-in-job"}


@pytest.mark.parametrize(("name", "status"), [("query-idle.csv", 0), ("no-such-id.txt", 6)])
def test_no_module_is_offered_for_a_device_that_is_not_there(doctor, h200, torch, name, status):
    h200(name, status)
    torch("13.0", 0)
    said = {found["code"]: found["message"] for found in doctor(**ONE_GPU | {"CUDA_VISIBLE_DEVICES": "1"})["findings"]}
    assert said["framework-blind"] == "PyTorch 2.5 sees 0 of 1 GPU, since the driver has no device 1"


@pytest.fixture
def slurm(fake):
    """Job 7 has one GPU on each of two nodes. The second may be this machine, under another name."""

    def answer(host):
        job = r"JobId=7 JobName=x\n JobState=RUNNING\n  Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:a100:1(IDX:0)\n"
        nodes = rf"NodeName=n1 NodeAddr=n1 NodeHostName=n1\nNodeName=n2 NodeAddr=n2 NodeHostName={host}\n"
        fake("scontrol", f'[[ $* == *node* ]] && printf "{nodes}" || printf "{job}"')

    return answer


@pytest.mark.parametrize(("cards", "found"), [(1, set()), (2, {"devices-mismatch", "idle-gpu"})])
def test_an_ssh_session_is_on_the_node(doctor, fake, torch, slurm, cards, found):
    slurm(os.uname().nodename)
    fake("nvidia-smi", f"{{ {NVIDIA}; }} | head -n {cards}")
    torch("12.4", cards)
    answer = doctor(SLURM_JOB_ID="7")
    assert (answer["on_compute_node"], answer["granted"], codes(answer)) == (True, 1, found)


def test_the_jobs_id_alone_is_held_against_what_slurm_says(doctor, fake, slurm):
    answer = doctor(SLURM_JOB_ID="7")
    assert (answer["on_compute_node"], answer["granted"], codes(answer)) == (True, None, set())
    slurm("n2")
    assert codes(doctor()) == {"on-login-node"}
    fake("scontrol", "echo slurm_load_jobs error: Invalid job id specified >&2; exit 1")
    assert codes(doctor()) == {"not-in-job"}


BUSY_CARDS = tuple(Device(str(at), "A100", f"GPU-{at}f", 9000, 81920, 0.9) for at in range(4))
ON_NODE = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"}


def checked(variables, devices=BUSY_CARDS, framework=None, modules=()):
    frameworks = (framework or Framework("torch", "2.5", True, 4),)
    return check_up(ProbedHost(variables, "n1", devices, "no tool", "/v/python", frameworks), modules, {})


@pytest.mark.parametrize(
    ("variables", "on_node"),
    [
        ({"SLURMD_NODENAME": "n1"}, False),
        ({"SLURM_JOBID": "7", "SLURM_STEP_ID": "0"}, True),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n[1-2]"}, True),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n[1-"}, False),
    ],
)
def test_what_shows_that_a_shell_is_on_the_jobs_node(variables, on_node):
    assert checked(variables).on_node == on_node


@pytest.mark.parametrize(
    ("variables", "granted"),
    [
        ({"SLURM_JOB_GPUS": "0,1,2", "SLURM_STEP_GPUS": "1"}, 1),
        ({"SLURM_GPUS_ON_NODE": "2"}, 2),
        ({"SLURM_SHARDS_ON_NODE": "5"}, 1),
        ({}, None),
    ],
)
def test_what_slurm_granted(variables, granted):
    assert checked(ON_NODE | variables).granted == granted


@pytest.mark.parametrize(
    ("visible", "others", "physical", "differs"),
    [
        ("0,1", {}, ["2", "3"], False),
        ("3, 2", {}, ["3", "2"], False),
        ("GPU-2f,MIG-aa", {}, ["2", "3"], False),
        ("1,2", {}, [None, "2"], True),
        ("GPU-2f,GPU-3f,GPU-0f", {}, ["2", "3", None], True),
        ("2", {}, ["2"], True),
        ("2", {"SLURM_GPUS_PER_TASK": "1"}, ["2"], False),
        ("2", {"SLURM_TRES_PER_TASK": "gres/gpu:1"}, ["2"], False),
        ("NoDevFiles", {}, [], True),
        ("0,1", {"SLURM_JOB_GPUS": "", "SLURM_GPUS_ON_NODE": "2"}, [None, None], False),
        ("0,1", {"SLURM_JOB_GPUS": "", "SLURM_GPUS_ON_NODE": "1"}, [None, None], True),
    ],
)
def test_the_visible_gpus_are_held_against_the_grant(visible, others, physical, differs):
    checkup = checked(IN_JOB | {"CUDA_VISIBLE_DEVICES": visible} | others)
    assert [gpu.physical for gpu in checkup.gpus] == physical
    assert [finding.code for finding in checkup.findings] == ["devices-mismatch"] * differs


@pytest.mark.parametrize(
    ("variables", "devices", "words"),
    [
        ({}, BUSY_CARDS, "the GPUs that it sees are not set aside"),
        ({}, (), "Slurm has given it no GPU"),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "g4", "CUDA_VISIBLE_DEVICES": "0"}, None, "job 7 holds g4, but"),
        (ON_NODE | {"SLURM_JOB_GPUS": "0"}, BUSY_CARDS[:1], "granted 1 GPU, but CUDA_VISIBLE_DEVICES is not set"),
        (IN_JOB | {"CUDA_VISIBLE_DEVICES": "0"}, BUSY_CARDS, "granted 2 GPUs (2,3), but CUDA_VISIBLE_DEVICES=0."),
        (IN_JOB, BUSY_CARDS[:1], "the driver shows no device 1;"),
        (IN_JOB, None, "no tool. Try `module load cuda`"),
        (ON_NODE | {"ROCR_VISIBLE_DEVICES": "0"}, None, "Try `module load rocm`"),
    ],
)
def test_the_one_thing_that_is_wrong(variables, devices, words):
    (finding,) = checked(variables, devices).findings
    assert words in finding.message


@pytest.mark.parametrize(("used", "load", "is_idle"), [(699, 0, True), (700, 0, False), (4, 0.01, False)])
def test_a_card_is_idle_without_load_and_without_a_model(used, load, is_idle):
    assert bool(checked(ONE_GPU, (Device("0", "A100", memory_used=used, load=load),)).findings) == is_idle


@pytest.mark.parametrize(
    ("framework", "code", "severity", "words"),
    [
        (Framework("jax", trouble="boom"), "framework-blind", "warning", "JAX could not be asked: boom. Try"),
        (Framework("jax", trouble="slow", timed_out=True), "framework-unchecked", "advice", "slow"),
        (Framework("jax", "0.4", None, 0), "framework-blind", "error", "jax[cuda12]"),
        (Framework("torch", "2.5", True, 1), "framework-blind", "error", "1 of 2 GPUs. Try `module load a b`, or a"),
        (Framework("torch", "2.5", False, 0), "cpu-only-build", "error", "PyTorch 2.5 in /v/python is a CPU-only"),
    ],
)
def test_what_is_said_of_a_framework(framework, code, severity, words):
    (finding,) = checked(IN_JOB, framework=framework, modules=("a", "b")).findings
    assert (finding.code, finding.severity, words in finding.message) == (code, severity, True)


def test_the_text_and_the_exit_code(gputui, fake, torch, monkeypatch):
    fake("nvidia-smi", NVIDIA)
    torch("12.4", 2)
    for name, value in IN_JOB.items():
        monkeypatch.setenv(name, value)
    answer = gputui("doctor")
    assert "In job 7, on its compute node n1. Slurm granted 2 GPUs here.\nCUDA_VISIBLE_DEVICES=0,1" in answer.out
    assert "cuda:0 0 GPU 2 NVIDIA A100-SXM4-80GB" in " ".join(answer.out.split())
    assert ("torch 2.5 sees 2 GPUs" in answer.out, answer.status) == (True, 0)
    torch("12.4", 1)
    assert gputui("doctor").status == 1


def test_a_folder_on_the_path_that_cannot_be_read_makes_no_tool_seem_broken(tmp_path):
    (closed := tmp_path / "closed").symlink_to(closed)  # root may read any folder, but not this one
    (tmp_path / "rocm-smi").touch()
    env = {"PATH": f"{closed}:{tmp_path}"}
    assert process.run(["nvidia-smi"], 5, env).err == "nvidia-smi: command not found"
    assert process.run(["rocm-smi"], 5, env).status == 126


def test_an_intel_card_has_pytorchs_name_for_it_and_its_own_module():
    checkup = checked(ON_NODE | {"SLURM_JOB_GPUS": "2", "ZE_AFFINITY_MASK": "0"}, None)
    assert [gpu.label for gpu in checkup.gpus] == ["xpu:0"]
    assert "Try `module load oneapi`" in checkup.findings[0].message


def test_a_cpu_only_build_is_only_a_warning_without_a_gpu():
    findings = checked({}, (), Framework("torch", "2.5", False, 0)).findings
    assert [(found.code, found.severity) for found in findings] == [
        ("not-in-job", "warning"),
        ("cpu-only-build", "warning"),
    ]


@pytest.mark.parametrize(("python", "named"), [("/v/python", "/v/python"), ("", "your PATH")])
def test_where_no_framework_is_found_it_says_where_it_looked(python, named):
    (finding,) = check_up(ProbedHost(IN_JOB, "n1", BUSY_CARDS, "", python, ()), (), {}).findings
    assert finding.message.startswith(f"{named} has no PyTorch, TensorFlow or JAX;")
