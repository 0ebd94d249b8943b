"""gputui doctor: which GPUs this process really has."""

import sys

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.host.probes import probe_host
from gputui.host.site_file import load_site
from gputui.jobs.doctor import VISIBLE, Checkup, ProbedHost, VisibleGpu, check_up, is_ssh_session
from gputui.model import format
from gputui.slurm.allocation import variables_on

_HEADINGS = ("Your code", "Visible as", "On the node", "Model", "VRAM in use", "Load")


def run(args: CliArgs) -> int:
    args.arguments(0)
    host = probe_host()
    from_slurm = variables_on(host.name, host.variables["SLURM_JOB_ID"]) if is_ssh_session(host.variables) else {}
    checkup = check_up(host, load_site()[0].modules, from_slurm)
    if "--json" in args.flags:
        output.show_json(_as_json(host, checkup))
    else:
        _show(host, checkup)
    return int(any(finding.severity == "error" for finding in checkup.findings))


def _show(host: ProbedHost, checkup: Checkup) -> None:
    if checkup.on_node:
        node = host.variables.get("SLURMD_NODENAME", host.name)
        output.show(f"In job {checkup.job_id}, on its compute node {node}.{_grant(host, checkup)}")
    for name in VISIBLE:
        if name in host.variables:
            output.show(f"{name}={host.variables[name]}")
    if checkup.gpus:
        output.show()
        output.table([_HEADINGS, *map(_cells, checkup.gpus)])
        output.show()
    for framework in host.frameworks:
        if framework.sees is not None:
            output.show(f"{framework.name} {framework.version} sees {format.count(framework.sees, 'GPU')}")
    output.findings(checkup.findings, sys.stdout)


def _grant(host: ProbedHost, checkup: Checkup) -> str:
    if checkup.granted:
        return f" Slurm granted {format.count(checkup.granted, 'GPU')} here."
    if checkup.granted is None and is_ssh_session(host.variables):
        return ""
    return f" Slurm granted {'its GPUs' if checkup.gpus else 'no GPU'} here."


def _cells(gpu: VisibleGpu) -> tuple[str, ...]:
    return gpu.label, gpu.visible[:16], f"GPU {gpu.physical}" if gpu.physical else "unknown", *device_cells(gpu)


def device_cells(gpu: VisibleGpu) -> tuple[str, str, str]:
    """Its model, its VRAM in use and its load."""
    device = gpu.device
    model = "MIG slice" if gpu.visible.startswith("MIG-") else "unknown"
    memory = "unknown"
    if device and device.memory_used is not None and device.memory_total:
        memory = f"{format.size(device.memory_used)} of {format.size(device.memory_total)}"
    load = f"{device.load:.0%}" if device and device.load is not None else "unknown"
    return device.model if device else model, memory, load


def _as_json(host: ProbedHost, checkup: Checkup) -> dict[str, object]:
    return {
        "job_id": checkup.job_id,
        "on_compute_node": checkup.on_node,
        "granted": checkup.granted,
        "gpus": [gpu.as_json() for gpu in checkup.gpus],
        "frameworks": [
            {"name": found.name, "version": found.version, "gpu_build": found.gpu_build, "sees": found.sees}
            for found in host.frameworks
        ],
        "findings": [finding.as_json() for finding in checkup.findings],
    }
