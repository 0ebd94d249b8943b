"""Compares the GPUs that Slurm granted with what the driver and the frameworks see, and explains each mismatch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputui.model import format
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.usage import Device
from gputui.syntax import hostlist

# The variables that say which GPUs a program may use, each with its toolkit's module. The first that is set counts.
VISIBLE = {
    "CUDA_VISIBLE_DEVICES": "cuda",
    "ROCR_VISIBLE_DEVICES": "rocm",
    "HIP_VISIBLE_DEVICES": "rocm",
    "ZE_AFFINITY_MASK": "oneapi",
    "GPU_DEVICE_ORDINAL": "cuda",
}
_TITLES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX"}


class Framework(NamedTuple):
    """What PyTorch, TensorFlow or JAX answered. None is unknown."""

    name: str
    version: str = ""
    gpu_build: bool | None = None
    sees: int | None = None  # GPUs
    trouble: str = ""  # why it did not answer
    timed_out: bool = False


class ProbedHost(NamedTuple):
    """What `doctor` finds where it runs."""

    variables: dict[str, str]
    name: str
    devices: tuple[Device, ...] | None  # None if no vendor's tool answered
    tool_trouble: str  # why none did
    python: str
    frameworks: tuple[Framework, ...]


class VisibleGpu(NamedTuple):
    number: int  # the framework's
    visible: str  # its entry in CUDA_VISIBLE_DEVICES
    physical: str | None  # the node's own number
    device: Device | None
    label: str  # as PyTorch has it

    def as_json(self) -> dict[str, object]:
        device = self.device
        return {
            "index": self.number,
            "visible": self.visible,
            "physical": self.physical,
            "model": device and device.model,
            "memory_used_mib": device and device.memory_used,
            "memory_total_mib": device and device.memory_total,
            "load": device and device.load,
        }


class Checkup(NamedTuple):
    job_id: str | None
    on_node: bool
    granted: int | None
    gpus: list[VisibleGpu]
    findings: list[Finding]


def is_ssh_session(env: dict[str, str]) -> bool:
    """Whether this is an ssh session in a job. Slurm's PAM module gives one the job's id, and no other variable."""
    others = ("SLURM_JOB_NODELIST", "SLURMD_NODENAME", "SLURM_STEP_ID")
    return env.get("SLURM_JOB_ID", "").isdecimal() and env.keys().isdisjoint(others)


class _JobVariables(NamedTuple):
    """Reads what Slurm's variables say of this shell."""

    env: dict[str, str]

    @property
    def job_id(self) -> str | None:
        return self.env.get("SLURM_JOB_ID") or self.env.get("SLURM_JOBID")

    @property
    def physical(self) -> list[str]:
        """The node's own numbers for the GPUs that were granted."""
        return _entries(self.env.get("SLURM_STEP_GPUS") or self.env.get("SLURM_JOB_GPUS", ""))

    @property
    def granted(self) -> int | None:
        if self.physical:
            return len(self.physical)
        if (stated := self.env.get("SLURM_GPUS_ON_NODE", "")).isdecimal():
            return int(stated)
        return 1 if "SLURM_SHARDS_ON_NODE" in self.env else None

    @property
    def visible_variable(self) -> str | None:
        return next((name for name in VISIBLE if name in self.env), None)

    def is_on_node(self, host: str) -> bool:
        if not self.job_id:
            return False
        if is_ssh_session(self.env) or "SLURMD_NODENAME" in self.env or "SLURM_STEP_ID" in self.env:
            return True
        try:
            return host in hostlist.expand(self.env.get("SLURM_JOB_NODELIST", ""))
        except InputError:
            return False


def _entries(text: str) -> list[str]:
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    return [] if text in ("-1", "NoDevFiles") else entries


def check_up(host: ProbedHost, modules: tuple[str, ...], from_slurm: dict[str, str]) -> Checkup:
    """Checks this shell's GPUs.

    `modules` are the site's for its GPU toolkit. `from_slurm` are the variables that an ssh session does not get, as
    far as Slurm tells them.
    """
    job = _JobVariables(host.variables | from_slurm)
    on_node, gpus = job.is_on_node(host.name), visible_gpus(job.env, host.devices)
    try_loading = f"Try `module load {' '.join(modules) or VISIBLE.get(job.visible_variable or '', 'cuda')}`"
    findings = list(_grant_findings(job, gpus, bool(from_slurm)) if on_node else [_off_the_node(host, job, gpus)])
    if gpus and (on_node or not job.job_id):
        findings += _driver_findings(host, gpus, try_loading, is_held=on_node)
    for framework in host.frameworks:
        findings += _framework_findings(framework, host, gpus, try_loading)
    if gpus and not host.frameworks:
        message = (
            f"{host.python or 'your PATH'} has no PyTorch, TensorFlow or JAX; "
            "activate your environment and run this again"
        )
        findings.append(Finding(Code.FRAMEWORK_UNCHECKED, message))
    return Checkup(job.job_id, on_node, job.granted, gpus, findings)


def visible_gpus(variables: dict[str, str], devices: Sequence[Device] | None) -> list[VisibleGpu]:
    """The GPUs that a program with these variables sees, each with what the vendor's tool says of it."""
    job, devices = _JobVariables(variables), devices or ()
    variable = job.visible_variable
    entries = _entries(job.env[variable]) if variable else [device.index for device in devices]
    prefix = "xpu" if variable == "ZE_AFFINITY_MASK" else "cuda"
    # Unlike NVIDIA's, the other tools may list all the node's cards even where the variable counts the job's from 0.
    has_nodes_numbers = len(devices) > len(entries) and not devices[0].uuid
    gpus = []
    for at, entry in enumerate(entries):
        physical = _physical_number(at, entries, job)
        device = _device(devices, physical if physical and has_nodes_numbers else entry)
        gpus.append(VisibleGpu(at, entry, physical, device, f"{prefix}:{at}"))
    return gpus


def _physical_number(at: int, entries: list[str], job: _JobVariables) -> str | None:
    """Returns the node's own number for a visible GPU, or None if that GPU is not among the job's."""
    entry, physical = entries[at], job.physical
    # Under a device cgroup both the variable and the vendor's tool count from 0; else both have the node's numbers.
    is_renumbered = entries == [str(number) for number in range(len(physical))]
    if is_renumbered or (not entry.isdecimal() and at < len(physical)):
        return physical[at]
    return entry if entry in physical or not job.job_id else None


def _device(devices: Sequence[Device], entry: str) -> Device | None:
    for device in devices:
        if entry == device.index or (not entry.isdecimal() and device.uuid.startswith(entry)):
            return device
    return None


def _off_the_node(host: ProbedHost, job: _JobVariables, gpus: list[VisibleGpu]) -> Finding:
    if not job.job_id:
        effect = "the GPUs that it sees are not set aside for it" if gpus else "Slurm has given it no GPU"
        message = f"this shell is in no job, so {effect}. Run `gputui` to get one"
        return Finding(Code.NOT_IN_JOB, message, downgrade_to_warning=True)
    return Finding(
        Code.ON_LOGIN_NODE,
        f"job {job.job_id} holds {job.env.get('SLURM_JOB_NODELIST') or 'its node'}, "
        f"but this shell is still on the login node {host.name}. Run `srun --pty $SHELL`",
    )


def _grant_findings(job: _JobVariables, gpus: list[VisibleGpu], came_by_ssh: bool) -> Iterator[Finding]:
    """Compares the visible GPUs with those that Slurm granted on this node."""
    granted, variable = job.granted, job.visible_variable
    if not granted:
        if not variable and not is_ssh_session(job.env):
            yield Finding(
                Code.NO_GPU_GRANTED,
                f"job {job.job_id} has no GPU on this node: a GPU partition alone gives none. "
                "Ask again with --gres=gpu:1",
            )
    elif not variable:
        if not came_by_ssh or len(gpus) > granted:  # an ssh session has only the cgroup to confine it
            yield Finding(
                Code.DEVICES_MISMATCH,
                f"Slurm granted {format.count(granted, 'GPU')}, but CUDA_VISIBLE_DEVICES is not set, so a program may "
                "take another job's GPU. Slurm sets it in a step, such as `gputui shell`, and not in an ssh session. "
                "If you unset it yourself, perhaps in ~/.bashrc, remove that",
            )
    elif _differs_from_grant(job, gpus, granted):
        which = f" ({','.join(job.physical)})" if job.physical else ""
        yield Finding(
            Code.DEVICES_MISMATCH,
            f"Slurm granted {format.count(granted, 'GPU')}{which}, but {variable}={job.env[variable]}. "
            "Slurm sets it for you: remove your own setting, from ~/.bashrc too, and start the job again",
        )


def _differs_from_grant(job: _JobVariables, gpus: list[VisibleGpu], granted: int) -> bool:
    sees_others = bool(job.physical) and any(gpu.physical is None for gpu in gpus)
    is_bound = "SLURM_GPUS_PER_TASK" in job.env or "SLURM_TRES_PER_TASK" in job.env  # each task sees only its own
    return sees_others or len(gpus) > granted or (len(gpus) < granted and not is_bound)


def _driver_findings(host: ProbedHost, gpus: list[VisibleGpu], try_loading: str, *, is_held: bool) -> Iterator[Finding]:
    if host.devices is None:
        yield Finding(
            Code.NO_GPU_TOOL,
            f"{host.tool_trouble}. {try_loading}; if that does not help, "
            "the node's driver may be at fault: tell the cluster's support",
        )
    if unknown := _unknown_to_driver(host, gpus):
        yield Finding(
            Code.DEVICES_MISMATCH,
            f"the driver shows no device {format.listed(unknown, 'or')}; "
            "if you did not set that yourself, tell the cluster's support",
        )
    if is_held and (idle := [gpu.label for gpu in gpus if gpu.device and _is_idle(gpu.device)]):
        yield Finding(
            Code.IDLE_GPU,
            f"{format.listed(idle)} is held but idle. If your program is running, the usual cause is that the "
            'model and the data were never moved to the device: model.to("cuda"), batch.to("cuda")',
        )


def _unknown_to_driver(host: ProbedHost, gpus: list[VisibleGpu]) -> list[str]:
    """Returns the visible GPUs that the driver does not have. MIG slices do not count, as its tool may hide them."""
    if host.devices is None:
        return []
    return [gpu.visible for gpu in gpus if gpu.device is None and not gpu.visible.startswith("MIG-")]


def _is_idle(device: Device) -> bool:
    return device.load == 0 and not device.holds_data


def _framework_findings(
    framework: Framework, host: ProbedHost, gpus: list[VisibleGpu], try_loading: str
) -> Iterator[Finding]:
    title = f"{_TITLES[framework.name]} {framework.version}".rstrip()
    if framework.trouble:
        code = Code.FRAMEWORK_UNCHECKED if framework.timed_out else Code.FRAMEWORK_BLIND
        message = f"{title} could not be asked: {framework.trouble}. {try_loading}"
        yield Finding(code, message, downgrade_to_warning=True)
    elif framework.gpu_build is False and not framework.sees:
        message = (
            f"{title} in {host.python} is a CPU-only build, which no module can mend; "
            "install its CUDA, ROCm or XPU build"
        )
        yield Finding(Code.CPU_ONLY_BUILD, message, downgrade_to_warning=not gpus)
    elif (framework.sees or 0) < len(gpus):
        message = f"{title} sees {framework.sees} of {format.count(len(gpus), 'GPU')}"
        if unknown := _unknown_to_driver(host, gpus):
            message += f", since the driver has no device {format.listed(unknown, 'or')}"
        elif framework.name == "jax":
            message += f'. {try_loading}, or `pip install "jax[cuda12]"` if this is the CPU-only jax'
        else:
            message += f". {try_loading}, or a build that this driver supports"
        yield Finding(Code.FRAMEWORK_BLIND, message)
