"""Runs that may share a node, and listen on one port."""

import re
from collections.abc import Iterator

from gputui.lint.body.launchers import ACCELERATE
from gputui.lint.body.reading import Body
from gputui.lint.body.steps import Step
from gputui.lint.body.workers import workers_of
from gputui.lint.shell.model import Word
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

_PORT = re.compile(r"(?:.*:)?([1-9][0-9]{0,4})")
_GPUS_OF_A_LARGE_NODE = 8


def _told_port(body: Body, step: Step) -> Word | None:
    """The port on which the step listens, or an address that ends in it."""
    if not step.launch:
        is_group = (step.spread and step.spread.tasks > 1) or (step.gpus or 0) > 1
        told = step.arguments.value("dist-url", "init-method") or step.command.exported("MASTER_PORT")
        return told if is_group and step.is_python else None
    launcher, options, _ = step.launch
    workers = workers_of(body, step)
    is_alone = launcher is ACCELERATE and (workers.on_a_node if workers else step.gpus) == 1
    if options.has("standalone") or is_alone:
        return None
    if told := options.value("rdzv-endpoint", *launcher.port):
        return told
    has_default = launcher.default_port and options.complete and not options.has(*launcher.settings_file)
    return Word(str(launcher.default_port), "") if has_default else None


def _number(port: Word | None) -> int | None:
    found = _PORT.fullmatch(port.text) if port else None
    return int(found[1]) if found else None


def _is_the_arrays(port: Word) -> bool:
    """Whether it comes from the id of the whole array, and from nothing that tells its tasks apart."""
    from_outside = {source.name for source in port.sources if source.name.startswith(("SLURM", "RANDOM", "$"))}
    return from_outside == {"SLURM_ARRAY_JOB_ID"} and all(unknown.kind == "symbol" for unknown in port.unknowns)


def port_of_array_tasks(body: Body) -> Iterator[Finding]:
    at_once = (body.request.get("array") or "").partition("%")[2]
    if body.resources.array.tasks < 2 or at_once == "1" or body.resources.exclusive is not None:
        return
    gpus, verdict = body.layout.gpus_per_node or 0, body.setting.verdict
    on_nodes = [fit.hardware.count("gpu") for fit in verdict.fits] if verdict else []
    if not gpus or 2 * gpus > max(on_nodes, default=_GPUS_OF_A_LARGE_NODE):
        return
    for step in body.main_steps:
        port = _told_port(body, step)
        if port and (_number(port) or _is_the_arrays(port)):
            fact = Said("array-shares-port", port=_number(port)) if _number(port) else Said("port-of-the-array")
            yield Finding(Code.SHARED_PORT, fact, step.line, downgrade_to_advice=not on_nodes and gpus > 2)


def port_of_background_runs(body: Body) -> Iterator[Finding]:
    listening: set[int] = set()
    steps = {step.command: step for step in body.steps if step.launch and not step.command.conditional}
    for command in body.commands if body.layout.nodes == 1 and len(steps) > 1 else ():
        if command.name in ("wait", "kill", "pkill"):
            listening.clear()
        elif command in steps and (port := _number(_told_port(body, steps[command]))):
            if port in listening:
                yield Finding(Code.SHARED_PORT, Said("runs-share-port", port=port), command.line)
            if command.background and not command.started_by("function"):
                listening.add(port)
