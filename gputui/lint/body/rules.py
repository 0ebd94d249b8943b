"""Every rule on a body."""

from collections.abc import Iterator

from gputui.lint.body import (
    background,
    containers,
    description,
    devices,
    environment,
    idle,
    ports,
    rendezvous,
    shell,
    signals,
    step_size,
    tasks,
    workers,
)
from gputui.lint.body.reading import Body
from gputui.model.codes import Code
from gputui.model.findings import Finding

RULES = (
    shell.grammar,
    step_size.oversize,
    workers.launcher_in_a_launcher,
    workers.too_many_workers,
    workers.program_wants_more_gpus,
    tasks.task_counts,
    tasks.size_of_the_group,
    tasks.overridden_tasks,
    rendezvous.host_list_as_one_host,
    rendezvous.nodes_meet,
    rendezvous.ranks_of_a_loop,
    ports.port_of_array_tasks,
    ports.port_of_background_runs,
    devices.visible_devices,
    devices.listed_beyond_job,
    devices.index_of_a_bound_gpu,
    devices.mig_slices,
    idle.unused_nodes,
    idle.unused_gpus,
    background.killed_at_the_end,
    background.endless_wait,
    tasks.srun_forgets_cpus,
    shell.spool_paths,
    shell.hidden_failure,
    signals.unheard_signal,
    containers.container_without_gpu,
    environment.conda_without_hook,
    environment.withheld_from_steps,
    environment.exports_only_its_own,
    environment.set_up_in_a_child,
    environment.not_exported,
    environment.never_arrives,
    description.processes,
)
# One wrong number breaks several of these rules, and the first tells of it best.
_OF_COUNTS = frozenset(
    (Code.STEP_TOO_LARGE, Code.LAUNCHER_TASKS, Code.MORE_WORKERS_THAN_GPUS, Code.LIGHTNING_TASKS, Code.TASKS_SHARE_GPUS)
)
_OF_IDLENESS = frozenset((Code.UNUSED_GPUS, Code.UNUSED_NODES))
_OF_MEETING = frozenset((Code.SAME_RANK, Code.RENDEZVOUS_ADDRESS, Code.UNJOINED_NODES))
# By a finding's code: those that would only follow from it.
_FOLLOW = dict.fromkeys((*_OF_COUNTS, Code.UNJOINED_NODES), _OF_IDLENESS)
_FOLLOW |= dict.fromkeys((Code.CUT_COMMAND, Code.HOST_LIST), _OF_IDLENESS | _OF_MEETING)


def body_findings(body: Body) -> Iterator[Finding]:
    """Each once for its line, however often a loop or a function comes to it."""
    told: set[tuple[str, int | None]] = set()
    explained: set[str] = set()
    for rule in RULES:
        for finding in rule(body):
            topic = "counts" if finding.code in _OF_COUNTS else finding.code
            if (topic, finding.line) not in told and finding.code not in explained:
                told.add((topic, finding.line))
                explained.update(_FOLLOW.get(finding.code, ()))
                yield finding
