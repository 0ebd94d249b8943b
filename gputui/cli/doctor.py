"""gputui doctor: which GPUs this process really has."""

import sys

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.host.probes import surroundings
from gputui.host.site_file import load_site
from gputui.jobs.doctor import VISIBLE, Checkup, Gpu, diagnose, is_ssh_session
from gputui.model import format
from gputui.model.usage import Surroundings

_HEADINGS = ("Your code", "Visible as", "On the node", "Model", "VRAM in use", "Load")


def run(args: CliArgs) -> int:
    args.arguments(0)
    here = surroundings()
    lacking = None
    if is_ssh_session(here.variables):
        from gputui.slurm.allocation import variables_on

        lacking = variables_on(here.host, here.variables["SLURM_JOB_ID"])
    diagnosis = diagnose(here, load_site()[0].modules, lacking)
    if "--json" in args.flags:
        from gputui.report import as_json

        output.show_json(as_json.of_diagnosis(diagnosis, here.frameworks))
    else:
        _show(here, diagnosis)
    return int(any(finding.severity == "error" for finding in diagnosis.findings))


def _show(here: Surroundings, diagnosis: Checkup) -> None:
    env = here.variables
    if diagnosis.on_node:
        granted = "its GPUs" if diagnosis.gpus else "no GPU"
        if diagnosis.granted:
            granted = format.count(diagnosis.granted, "GPU")
        node = env.get("SLURMD_NODENAME", here.host)
        grant = "" if diagnosis.granted is None and is_ssh_session(env) else f" Slurm granted {granted} here."
        output.show(f"In job {diagnosis.job_id}, on its compute node {node}.{grant}")
    for name in VISIBLE:
        if name in env:
            output.show(f"{name}={env[name]}")
    if diagnosis.gpus:
        output.show()
        output.table([_HEADINGS, *map(_cells, diagnosis.gpus)])
        output.show()
    for framework in here.frameworks:
        if framework.sees is not None:
            output.show(f"{framework.name} {framework.version} sees {format.count(framework.sees, 'GPU')}")
    output.findings(diagnosis.findings, sys.stdout)


def _cells(gpu: Gpu) -> tuple[str, ...]:
    device = gpu.device
    model = "MIG slice" if gpu.visible.startswith("MIG-") else "unknown"
    memory = "unknown"
    if device and device.memory_used is not None and device.memory_total:
        memory = f"{format.size(device.memory_used)} of {format.size(device.memory_total)}"
    load = f"{device.load:.0%}" if device and device.load is not None else "unknown"
    physical = f"GPU {gpu.physical}" if gpu.physical else "unknown"
    return gpu.label, gpu.visible[:16], physical, device.model if device else model, memory, load
