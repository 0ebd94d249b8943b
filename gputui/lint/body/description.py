"""What starts, in one remark."""

from collections.abc import Iterator

from gputui.lint.body.reading import Body
from gputui.lint.body.steps import Step
from gputui.lint.body.workers import workers_of
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said


def processes(body: Body) -> Iterator[Finding]:
    if gap := next((gap for gap in body.gaps if gap.kind == "limit"), None):
        yield Finding(Code.PROCESSES, Said("body-too-deep"), gap.line)
    elif body.steps and body.layout.gpus_per_node:
        main = max(reversed(body.main_steps), key=lambda step: step.spread.tasks if step.spread else 0)
        yield Finding(Code.PROCESSES, _described(body, main), main.line)


def _described(body: Body, step: Step) -> Message:
    sees, spread = _sees(step), step.spread
    if step.launch and spread:
        launcher, options, _ = step.launch
        workers = workers_of(body, step)
        if (
            (workers and workers.by_default)
            or any(word.value is None for word in step.launch.counts)
            or not options.complete
        ):
            return Said("numbers-unknown", starter=launcher.name)
        nodes = max(spread.nodes, workers.nodes if workers else 1)
        started = workers.on_a_node * workers.nodes * spread.tasks if workers else None
        return Said("launcher-starts", launcher=launcher.name, workers=started, nodes=nodes, sees=sees)
    if step.command.background:
        return Said("background-starts", sees=sees)
    if not spread:
        starter = step.starter or step.command.started_by("unknown")
        return Said("numbers-unknown", starter=starter.name if starter else step.command.name)
    if spread.tasks == 1 or not step.starter:
        return Said("one-process-starts", sees=sees, unused=0 if step.starter else body.layout.tasks - 1)
    return Said("tasks-start", starter=step.starter.name, tasks=spread.tasks, nodes=spread.nodes, sees=sees)


def _sees(step: Step) -> Message:
    variable = step.command.variables.get("CUDA_VISIBLE_DEVICES")
    if variable and variable.line:
        return Said("sees-named-gpus")
    if step.own_gpus:
        return Said("sees-own-gpus", gpus=step.own_gpus)
    return Said("sees-all-gpus", gpus=step.gpus or 0)
