"""What a verdict is made of."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message
from gputui.model.node import Hardware
from gputui.model.site_answer import SiteAnswer
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.resources import Resources

Outcome = Literal["starts", "waits", "unknown", "never"]
BEST_FIRST: tuple[Outcome, ...] = ("starts", "waits", "unknown", "never")
_WEAKEST_FIRST: tuple[Outcome, ...] = ("starts", "unknown", "waits", "never")
DEPENDS_ON_NODE_CHOICE = (
    "a limit lets it run on only some of the nodes, and Slurm picks without regard to that; name a GPU type or a node"
)


class Shortfall(NamedTuple):
    """What a request asks for, against what it can have. `resource` is a TRES name, "time" or "tasks"."""

    resource: str
    asked: int
    allowed: int


class Cause(NamedTuple):
    """Why a request waits, never starts, or cannot be judged."""

    outcome: Outcome
    code: Code
    message: Message
    options: tuple[str, ...] = ()  # those at fault, likeliest first
    shortfalls: tuple[Shortfall, ...] = ()  # each is one way out
    until: float | None = None  # a moment that is fixed: --begin, or the start of its reservation
    refused: bool = False  # at submission, instead of being left pending
    after: tuple[str, ...] = ()  # what is still to be met of its --dependency
    is_open_ended: bool = False  # a person decides when it ends, or a budget does: there is no forecast
    has_room: bool = False  # all is free for it, and only something hidden could stand in its way
    is_own_limit: bool = False  # a limit that counts this user's jobs alone
    nodes: NodeSet = 0  # those that it tells of, where the job waits for room

    def as_finding(self) -> Finding:
        """The cause as a finding. Only one that keeps the job from ever starting counts as a fault."""
        finding = Finding(self.code, self.message, options=self.options)
        is_told_as_it_is = self.outcome == "never" or finding.severity == "advice"
        return finding if is_told_as_it_is else finding._replace(code=Code.HIDDEN)


def options_behind(resource: str) -> tuple[str, ...]:
    """The options that decide how much of a resource a job takes, likeliest first."""
    if resource.startswith("gres/"):
        return (*GPU_OPTIONS, "exclusive", "partition")
    return {
        "cpu": (*CPU_OPTIONS, *TASK_OPTIONS, "mincpus", *MEMORY_OPTIONS, "exclusive", "partition"),
        "mem": (*MEMORY_OPTIONS, "partition"),
        "node": ("nodes", "gpus", "ntasks"),
        "billing": (*GPU_OPTIONS, *CPU_OPTIONS, *MEMORY_OPTIONS),
        "tmp": ("tmp",),
        "socket": ("sockets-per-node",),
    }.get(resource, ("qos",))


def refusal(code: Code, message: Message, *options: str, shortfalls: tuple[Shortfall, ...] = ()) -> Cause:
    """A cause for which Slurm refuses the job at submission."""
    return Cause("never", code, message, options, shortfalls, refused=True)


def uncertainty(message: Message, *options: str) -> Cause:
    """A cause that leaves the outcome unknown."""
    return Cause("unknown", Code.HIDDEN, message, options)


class AllocatedGres(NamedTuple):
    name: str
    type: str | None
    number: int

    @property
    def resource(self) -> str:
        return f"gres/{self.name}" + (f":{self.type}" if self.type else "")


class NodeAllocation(NamedTuple):
    """What a job is given on one node."""

    cpus: int
    memory: int
    gres: tuple[AllocatedGres, ...]
    tasks: int
    asked_cpus: int
    needs_cpus: int  # must be free, even where fewer are given
    needs_memory: int

    @property
    def gpus(self) -> int:
        return sum(count for name, _, count in self.gres if name == "gpu")


class NodeGroup(NamedTuple):
    """Nodes of the same hardware, and what each would give the job."""

    hardware: Hardware
    nodes: NodeSet
    allocation: NodeAllocation


def nodes_of(groups: Iterable[NodeGroup]) -> NodeSet:
    return union(group.nodes for group in groups)


class Fit(NamedTuple):
    """Nodes of one partition on which the job can run within its limits."""

    partition: str
    hardware: Hardware
    allocation: NodeAllocation
    nodes: NodeSet
    free_now: NodeSet


class Misfit(NamedTuple):
    """Nodes that are too small for the job, and what they lack."""

    hardware: Hardware
    nodes: NodeSet
    short: tuple[Shortfall, ...]


class Verdict(NamedTuple):
    """Whether a request starts now, waits or never starts; why; and what it would be given."""

    outcome: Outcome
    causes: tuple[Cause, ...] = ()
    fits: tuple[Fit, ...] = ()
    misfits: tuple[Misfit, ...] = ()
    barred: tuple[NodeGroup, ...] = ()  # nodes that are large enough, but ruled out otherwise
    partition: str = ""
    account: str = ""
    qos: str = ""
    minutes: int = 0
    totals: dict[str, int] = {}  # by TRES name  # noqa: RUF012 (never changed)
    doubts: tuple[Message, ...] = ()  # what could overturn it
    notes: tuple[Message, ...] = ()  # what happens first: a boot, a preemption
    preemptable: bool = False
    resources: Resources | None = None  # the request as `judge` parsed it
    answer: SiteAnswer | None = None  # of the submit plugins, where they were asked
    rewritten: tuple[tuple[str, str | None], ...] = ()  # the options that they are taken to set or remove
    # For the forecast:
    job_priority: float = 0  # the request's own part of its priority
    chances: tuple["Verdict", ...] = ()  # the verdict in each partition that could take it
    reservation: str = ""
    queued_as: str = ""  # the id of the job, if it is in the queue already

    @property
    def capable(self) -> NodeSet:
        """The nodes on which the job can run, now or later."""
        return union(fit.nodes for fit in self.fits)

    @property
    def is_taken_by_site(self) -> bool:
        return bool(self.answer and self.answer.accepts)

    @property
    def is_refused_by_site(self) -> bool:
        return any(cause.code == Code.SITE_REFUSES for cause in self.causes)

    @property
    def may_start(self) -> bool:
        """Whether there is room now, and only something hidden could stand in the way."""
        return bool(self.causes) and all(cause.has_room for cause in self.causes)

    @property
    def outcome_rank(self) -> float:
        """Orders outcomes, the best lowest. Room that may be promised to someone beats a certain wait."""
        return 0.5 if self.may_start else BEST_FIRST.index(self.outcome)

    @property
    def until(self) -> float | None:
        """The moment at which the wait ends, if every cause ends at a fixed one."""
        ends = [cause.until for cause in self.causes]
        return None if None in ends else max(filter(None, ends), default=None)


def concluded(causes: list[Cause]) -> Verdict:
    """The verdict that follows from these causes.

    The worst outcome wins, and only its causes are kept: first those that no job's end will cure.
    """
    outcome: Outcome = max((cause.outcome for cause in causes), key=_WEAKEST_FIRST.index, default="starts")
    alike = (cause for cause in causes if cause.outcome == outcome)
    return Verdict(outcome, tuple(sorted(alike, key=lambda cause: not cause.is_open_ended)))
