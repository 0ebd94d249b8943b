"""The command for an interactive job. salloc by itself runs a program on the login node, and often its shell too."""

from dataclasses import replace

from gputui.model import releases
from gputui.model.cluster import Config
from gputui.model.request import Request
from gputui.suggest.filling import is_shell
from gputui.syntax.command import argv_of
from gputui.syntax.resources import Resources
from gputui.verdict.layout import is_lone_task


def interactive_argv(request: Request, resources: Resources, config: Config, shell: str) -> list[str]:
    program = request.program or (shell,)
    needs_terminal = is_shell(request.program)
    # An ordinary step asks again for the whole job's GPUs, or shows only one task's. The interactive step, which
    # salloc itself opens on some sites, has all that the job has on its node.
    has_task_gpus = resources.tasks_per_gpu or (resources.gpu and resources.gpu.per_task)
    is_bound = (has_task_gpus and not is_lone_task(resources)) or request.first_of("gpu-bind", "tres-bind")
    if request.tool == "srun":
        changes = {"pty": "" if needs_terminal else None}
        if not needs_terminal:
            changes["unbuffered"] = ""
        elif is_bound:
            changes["interactive"] = ""
        return argv_of(replace(request.edited(changes), program=program))
    if program[0] == "srun" or "no-shell" in request or (not request.program and config.interactive_step):
        return argv_of(request)
    step = ["srun"]
    may_forget_cpus = config.version is None or config.version in releases.SRUN_FORGETS_CPUS_PER_TASK
    if needs_terminal and (is_bound or not is_lone_task(resources)):
        step += ["--interactive", "--preserve-env"]
    elif "cpus-per-task" in request and may_forget_cpus:
        step.append(f"--cpus-per-task={request.get('cpus-per-task')}")
    step.append("--pty" if needs_terminal else "--unbuffered")  # or what a program holds back is lost when it is killed
    return argv_of(replace(request, program=(*step, *program)))
