"""Do I really have the GPU? Each mismatch between Slurm, the driver and the framework comes with its remedy."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Said
from gputui.model.usage import Device, Framework, Surroundings
from gputui.syntax import hostlist

VISIBLE = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "GPU_DEVICE_ORDINAL",
)
_TOOLKITS = {"ROCR_VISIBLE_DEVICES": "rocm", "HIP_VISIBLE_DEVICES": "rocm", "ZE_AFFINITY_MASK": "oneapi"}
_IDLE_MIB = 700  # about what a bare CUDA context takes


class Gpu(NamedTuple):
    number: int  # the framework's
    visible: str  # its entry in CUDA_VISIBLE_DEVICES
    physical: str | None  # the node's own number
    device: Device | None
    label: str  # as PyTorch has it


class Checkup(NamedTuple):
    job_id: str | None
    on_node: bool
    granted: int | None
    gpus: list[Gpu]
    findings: list[Finding]


def _entries(text: str) -> list[str]:
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    return [] if text in ("-1", "NoDevFiles") else entries


def is_ssh_session(env: dict[str, str]) -> bool:
    """Slurm's PAM module gives one the job's id, and no other variable."""
    others = ("SLURM_JOB_NODELIST", "SLURMD_NODENAME", "SLURM_STEP_ID")
    return env.get("SLURM_JOB_ID", "").isdecimal() and env.keys().isdisjoint(others)


def diagnose(here: Surroundings, modules: tuple[str, ...], lacking: dict[str, str] | None = None) -> Checkup:
    """`lacking` are the variables that an ssh session does not get, as far as Slurm tells them."""
    env = here.variables | (lacking or {})
    is_unknown = is_ssh_session(env)
    job_id = env.get("SLURM_JOB_ID") or env.get("SLURM_JOBID")
    on_node = bool(job_id) and (
        is_unknown or "SLURMD_NODENAME" in env or "SLURM_STEP_ID" in env or here.host in _nodes(env)
    )
    physical = _entries(env.get("SLURM_STEP_GPUS") or env.get("SLURM_JOB_GPUS", ""))
    variable = next((name for name in VISIBLE if name in env), None)
    modules = modules or (_TOOLKITS.get(variable or "", "cuda"),)
    granted = len(physical) or _stated_gpus(env)
    visible = _entries(env[variable]) if variable else [device.index for device in here.devices or ()]
    # Under a device cgroup both the variable and the vendor's tool count from 0; else both have the node's numbers.
    renumbered = len(physical) == len(visible) and visible == [str(at) for at in range(len(visible))]
    gpus, prefix = [], "xpu" if variable == "ZE_AFFINITY_MASK" else "cuda"
    for at, entry in enumerate(visible):
        on_the_node = entry if entry in physical or not job_id else None
        if renumbered or (not entry.isdecimal() and at < len(physical)):
            on_the_node = physical[at]
        gpus.append(Gpu(at, entry, on_the_node, _device(here, entry), f"{prefix}:{at}"))
    findings = []
    if not job_id:
        findings.append(
            Finding(Code.NOT_IN_JOB, Said("shell-in-no-job", sees_gpus=bool(gpus)), downgrade_to_warning=True)
        )
    elif not on_node:
        fact = Said("shell-on-login-node", job=job_id, nodes=env.get("SLURM_JOB_NODELIST"), host=here.host)
        findings.append(Finding(Code.ON_LOGIN_NODE, fact))
    elif granted:
        if variable or not lacking or len(gpus) > granted:  # an ssh session has only the cgroup to confine it
            findings += _mismatches(env, variable, gpus, granted, physical)
    elif not variable and not is_unknown:
        findings.append(Finding(Code.NO_GPU_GRANTED, Said("job-has-no-gpu-here", job=job_id)))
    if gpus and (on_node or not job_id):
        findings += _of_the_driver(here, gpus, modules, is_held=bool(job_id))
    for framework in here.frameworks:
        findings += _of_a_framework(framework, here, gpus, modules)
    if gpus and not here.frameworks:
        findings.append(Finding(Code.FRAMEWORK_UNCHECKED, Said("no-framework", python=here.python)))
    return Checkup(job_id, on_node, granted, gpus, findings)


def _stated_gpus(env: dict[str, str]) -> int | None:
    if (stated := env.get("SLURM_GPUS_ON_NODE", "")).isdecimal():
        return int(stated)
    return 1 if "SLURM_SHARDS_ON_NODE" in env else None


def _nodes(env: dict[str, str]) -> tuple[str, ...]:
    try:
        return hostlist.expand(env.get("SLURM_JOB_NODELIST", ""))
    except InputError:
        return ()


def _device(here: Surroundings, entry: str) -> Device | None:
    for device in here.devices or ():
        if entry == device.index or (not entry.isdecimal() and device.uuid.startswith(entry)):
            return device
    return None


def _mismatches(
    env: dict[str, str], variable: str | None, gpus: list[Gpu], granted: int, physical: list[str]
) -> Iterator[Finding]:
    sees_others = physical and any(gpu.physical is None for gpu in gpus)
    is_bound = "SLURM_GPUS_PER_TASK" in env or "SLURM_TRES_PER_TASK" in env
    if variable is None:
        yield Finding(Code.DEVICES_MISMATCH, Said("visible-unset", granted=granted))
    elif len(gpus) > granted or sees_others or (len(gpus) < granted and not is_bound):
        fact = Said("visible-differs", granted=granted, own=tuple(physical), variable=variable, value=env[variable])
        yield Finding(Code.DEVICES_MISMATCH, fact)


def _of_the_driver(
    here: Surroundings, gpus: list[Gpu], modules: tuple[str, ...], *, is_held: bool
) -> Iterator[Finding]:
    if here.devices is None:
        yield Finding(Code.NO_GPU_TOOL, Said("no-tool-answered", trouble=here.tool_trouble, modules=modules))
        return
    if unseen := _lacking(here, gpus):
        yield Finding(Code.DEVICES_MISMATCH, Said("driver-lacks-devices", devices=unseen))
    if is_held and (idle := tuple(gpu.label for gpu in gpus if gpu.device and _is_idle(gpu.device))):
        yield Finding(Code.IDLE_GPU, Said("held-but-idle", devices=idle))


def _lacking(here: Surroundings, gpus: list[Gpu]) -> tuple[str, ...]:
    """The visible devices that the driver does not have. Its tool lists no MIG slices."""
    unlisted = (gpu.visible for gpu in gpus if gpu.device is None and here.devices is not None)
    return tuple(entry for entry in unlisted if not entry.startswith("MIG-"))


def _is_idle(device: Device) -> bool:
    return device.load == 0 and (device.memory_used or 0) < _IDLE_MIB


def _of_a_framework(
    framework: Framework, here: Surroundings, gpus: list[Gpu], modules: tuple[str, ...]
) -> Iterator[Finding]:
    if framework.trouble:
        code = Code.FRAMEWORK_UNCHECKED if framework.timed_out else Code.FRAMEWORK_BLIND
        yield Finding(code, Said("framework-failed", framework=framework, modules=modules), downgrade_to_warning=True)
    elif framework.gpu_build is False and not framework.sees:
        fact = Said("framework-for-cpus", framework=framework, python=here.python)
        yield Finding(Code.CPU_ONLY_BUILD, fact, downgrade_to_warning=not gpus)
    elif (framework.sees or 0) < len(gpus):
        lacking = _lacking(here, gpus)
        fact = Said("framework-sees-fewer", framework=framework, visible=len(gpus), lacking=lacking, modules=modules)
        yield Finding(Code.FRAMEWORK_BLIND, fact)


Diagnosis = Checkup  # FORWARD
