"""What bears on a verdict in every partition alike: holds, arrays, and all that we cannot see."""

from collections.abc import Iterator
from datetime import datetime

from gputui.cluster.state import Cluster, remembered
from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Message, Said
from gputui.model.request import Request
from gputui.syntax.moments import read_moment
from gputui.syntax.resources import Resources
from gputui.verdict.access import enforces
from gputui.verdict.dependencies import dependency_causes
from gputui.verdict.result import Cause, Shortfall, refusal, uncertainty

_NOT_MODELLED = frozenset(
    """licenses deadline core-spec thread-spec switches contiguous bb bbf network cores-per-socket extra-node-info
    ntasks-per-socket ntasks-per-tres overcommit oversubscribe nodefile segment wckey mcs-label batch reboot spread-job
    cluster-constraint resources uid gid""".split()  # noqa: SIM905
)
_ACCOUNTING_QUERIES = ("assoc_mgr", "associations", "qos")


def general_causes(cluster: Cluster, request: Request, resources: Resources) -> Iterator[Cause]:
    config, gpu, highest_index = cluster.config, resources.gpu, resources.array.highest_index
    if highest_index >= config.max_array_size:
        fact = Said("array-index-too-high", index=highest_index, size=config.max_array_size)
        shortfall = Shortfall("submitted", highest_index + 1, config.max_array_size)
        yield refusal(Code.JOB_LIMIT, fact, "array", shortfalls=(shortfall,))
    if resources.tasks_per_node > config.max_tasks_per_node:
        yield refusal(Code.JOB_LIMIT, Said("max-tasks-per-node", tasks=config.max_tasks_per_node), "ntasks-per-node")
    newer = request.first_of("gpus", "gpus-per-task", "gpus-per-socket", "cpus-per-gpu", "mem-per-gpu")
    if newer and config.select_type in ("cons_res", "linear"):
        yield refusal(Code.CONFLICTING_OPTIONS, Said("needs-cons-tres", option=newer, select=config.select_type), newer)
    several = gpu and resources.tasks_per_gpu * (gpu.per_node or gpu.per_job) > 1
    erratic = config.release in releases.TASKS_PER_GPU_IS_ERRATIC
    if several and erratic and resources.cpus_per_task and "ntasks" not in request:
        yield uncertainty(Said("tasks-per-gpu-erratic"), "ntasks-per-gpu")
    if "hold" in request:
        yield Cause("waits", Code.HELD, Said("held-until-release"), ("hold",), is_open_ended=True)
    if (begin := request.get("begin")) is not None:
        yield from _begin(cluster, begin)
    if dependency := request.get("dependency"):
        yield from dependency_causes(cluster, dependency, request.get("job-name"))


def _begin(cluster: Cluster, text: str) -> Iterator[Cause]:
    try:
        begin = read_moment(text, datetime.fromtimestamp(cluster.now, cluster.zone))
    except InputError as error:
        yield refusal(Code.INVALID_VALUE, Said("begin-unreadable", error=str(error)), "begin")
        return
    if begin.timestamp() > cluster.now:
        yield Cause("waits", Code.HELD, Said("held-until-begin", begin=begin), ("begin",), until=begin.timestamp())


def doubts_about(cluster: Cluster, request: Request) -> tuple[Message, ...]:
    doubts = []
    if unjudged := tuple(name for name in request.options if name in _NOT_MODELLED):
        doubts.append(Said("options-not-judged", options=unjudged))
    may_hold = "cpus-per-gpu" in request and cluster.config.release in releases.CPUS_PER_GPU_MAY_HOLD_A_JOB
    if may_hold and request.first_of("hint", "threads-per-core", "ntasks-per-core"):
        doubts.append(Said("cpus-per-gpu-may-hold"))
    return (*doubts, *_doubts_about_any_request(cluster))


@remembered
def _doubts_about_any_request(cluster: Cluster) -> list[Message]:
    config, missing = cluster.config, cluster.missing
    doubts: list[Message] = []
    limited = enforces(cluster, "associations") or "config" in missing
    needed = ("partitions", "config", "reservations", "jobs", *(_ACCOUNTING_QUERIES if limited else ()))
    if unseen := tuple(query for query in needed if query in missing):
        doubts.append(Said("queries-unanswered", queries=unseen))
    private: list[str] = [data for data in ("jobs", "reservations") if data in config.private]
    if limited and config.private & {"usage", "users"}:
        private.append("usage")
    if private:
        doubts.append(Said("private-data", private=tuple(private)))
    if config.submit_plugins:
        doubts.append(Said("submit-plugin", plugins=config.submit_plugins))
    if cluster.user is None:
        doubts.append(Said("access-not-judged"))
    if any(problem.query == "nodes" for problem in cluster.problems):
        doubts.append(Said("some-nodes-unread"))
    return doubts
