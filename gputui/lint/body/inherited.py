"""A job that is submitted from inside another inherits its variables."""

import re
from collections.abc import Iterator

from gputui.cluster.state import Cluster
from gputui.lint.body.reading import Body
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.syntax.options import MEMORY_OPTIONS
from gputui.syntax.resources import Resources
from gputui.verdict.effective import plain_memory
from gputui.verdict.result import Verdict

_MEMORY_VARIABLES = {"SLURM_MEM_PER_NODE": "node", "SLURM_MEM_PER_CPU": "cpu", "SLURM_MEM_PER_GPU": "gpu"}
_GPU_VARIABLES = {
    "SLURM_GPUS": "gpus",
    "SLURM_GPUS_PER_NODE": "gpus-per-node",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPUS_PER_SOCKET": "gpus-per-socket",
}
_TASK_VARIABLES = {"SLURM_NTASKS": "ntasks", "SLURM_NTASKS_PER_NODE": "ntasks-per-node"}


def inherited_variables(body: Body, cluster: Cluster | None) -> Iterator[Finding]:
    """What the first srun trips over. sbatch passes SLURM_ variables on even with --export=NONE."""
    request, environment = body.request, body.setting.variables
    watched = (*_MEMORY_VARIABLES, *_GPU_VARIABLES, *_TASK_VARIABLES, "SLURM_TRES_PER_TASK")
    present = {name: environment[name] for name in watched if name in environment}
    inherited = {name: value for name, value in present.items() if not _is_cleared(name, body.text)}
    if not inherited:
        return
    memory, told = _memory_kind(body.resources, cluster, body.setting.verdict), set[str]()
    for srun in filter(None, (command.started_by("srun") for command in body.commands)):
        step = {option.name for option in srun.options}
        fatal = [name for name, per in _MEMORY_VARIABLES.items() if memory not in (None, per)]
        if step.intersection(MEMORY_OPTIONS):
            fatal = []
        stated = step.union(request.options)
        risky = [name for name, option in _GPU_VARIABLES.items() if option not in stated]
        if not stated.intersection(_TASK_VARIABLES.values()):
            risky += [name for name in _TASK_VARIABLES if inherited.get(name) != "1"]
        if not stated & {"cpus-per-task", "gpus-per-task", "tres-per-task"}:
            risky.append("SLURM_TRES_PER_TASK")
        for names, is_fatal in ((fatal, True), (risky, False)):
            if found := [name for name in names if name in inherited and name not in told]:
                told.update(found)
                fact = Said(
                    "inherits-variables", variables=tuple((name, inherited[name]) for name in found), is_fatal=is_fatal
                )
                yield Finding(Code.INHERITED_VARIABLE, fact, srun.line, downgrade_to_warning=not is_fatal)


def _is_cleared(variable: str, code: str) -> bool:
    """By name, or by a loop or a pattern over all of Slurm's variables."""
    named = re.search(rf"(unset|export -n|env .*-u).*\b{variable}\b", code)
    return bool(named or ("unset" in code and re.search(r"SLURM\w*[*@]|(grep|compgen).*SLURM", code)))


def _memory_kind(resources: Resources, cluster: Cluster | None, verdict: Verdict | None) -> str | None:
    """That of the variable which the new job sets itself."""
    memory = resources.memory
    partition = cluster.partitions.get(verdict.partition) if cluster and verdict else None
    if cluster and partition and not memory:
        if resources.gpu and (partition.rules.memory_per_gpu or cluster.config.rules.memory_per_gpu):
            return None
        default = plain_memory(cluster, partition)
        memory = default if default and default.mib else None
    return memory.per if memory else None
