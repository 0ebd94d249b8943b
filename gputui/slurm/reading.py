"""Turns Slurm's answers into a `Cluster`. They may be live, a snapshot's or the demo's."""

from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gputui.cluster.state import Cluster
from gputui.model import releases
from gputui.model.cluster import Config, JobRules, Partition, User
from gputui.model.errors import InputError, SlurmError
from gputui.model.findings import Problem
from gputui.model.limits import Accounting
from gputui.model.node import Node
from gputui.model.site import Site
from gputui.slurm import queries
from gputui.slurm.accounting import read_accounting
from gputui.slurm.nodes import read_nodes
from gputui.slurm.policy import bare_partition, read_config, read_partitions, read_reservations
from gputui.slurm.queue import read_jobs
from gputui.syntax import hostlist

if TYPE_CHECKING:
    from gputui.forecast.past import History

T = TypeVar("T")
_ACCOUNTING = ("assoc_mgr", "associations", "qos")


class Answers(NamedTuple):
    """What Slurm's commands printed, and who asked when."""

    texts: dict[str, str]  # by query
    failures: dict[str, str]  # why a query has no text
    user: User | None
    taken: float
    zone: tzinfo | None = None
    history: "Callable[[], History | None]" = lambda: None  # a snapshot's, which is read only once something waits


def read_cluster(answers: Answers, site: Site) -> Cluster:
    """Reads every answer. Only the nodes are a must: any other that cannot be read counts as missing."""
    nodes, skipped = _nodes(answers)
    reader = _AnswerReader(answers, list(skipped))
    problems, user, zone = reader.problems, answers.user, answers.zone
    config = reader.read("config", read_config) or Config(JobRules())
    listed = reader.read("partitions", lambda text: _partitions(text, problems)) or []
    nodes, partitions = _joined(nodes, listed)
    if config.release in releases.SLEEPING_CLOUD_NODES_ARE_HIDDEN and "cloud" not in config.private:
        partitions |= _with_hidden_nodes(nodes, listed)
    reservations = reader.read("reservations", lambda text: read_reservations(text, zone, problems)) or ()
    jobs = reader.read("jobs", lambda text: read_jobs(text, user, zone, config.release, problems)) or ()
    accounting = reader.accounting(config.name) if config.has_accounting else Accounting()
    missing = reader.note_missing(queries.OPTIONAL if config.has_accounting else (*queries.OPTIONAL, *_ACCOUNTING))
    return Cluster(
        nodes=nodes,
        partitions=partitions,
        config=config,
        accounting=accounting,
        reservations=reservations,
        jobs=jobs,
        user=user,
        now=answers.taken,
        zone=zone,
        missing=missing,
        problems=tuple(problems),
        site=site,
    )


class _AnswerReader:
    """Reads the answers one by one, and keeps track of those that fail."""

    def __init__(self, answers: Answers, problems: list[Problem]) -> None:
        self._texts, self._failures, self._user = dict(answers.texts), dict(answers.failures), answers.user
        self.problems = problems

    def read(self, query: str, read: Callable[[str], T]) -> T | None:
        try:
            return read(self._texts[query]) if query in self._texts else None
        except (KeyError, ValueError) as error:
            del self._texts[query]
            self._failures[query] = str(error)
            return None

    def accounting(self, cluster: str) -> Accounting:
        """Joins the answers on accounts and QOS. Each is first read alone, so that a bad one costs only itself."""

        def alone(query: str, text: str) -> Accounting:
            return read_accounting({query: text}, cluster, self._user, [])

        for query in _ACCOUNTING:
            self.read(query, partial(alone, query))
        return read_accounting(self._texts, cluster, self._user, self.problems)

    def note_missing(self, needless: tuple[str, ...]) -> frozenset[str]:
        """The queries without a readable answer. Those that failed are added to the problems."""
        missing = [query for query in queries.ALL if query not in self._texts and query not in needless]
        failed = (query for query in missing if query in self._failures)
        self.problems += [Problem(query, f"{query} could not be read: {self._failures[query]}") for query in failed]
        return frozenset(missing)


def _nodes(answers: Answers) -> tuple[tuple[Node, ...], list[Problem]]:
    """The nodes, and the problems with their records. Raises SlurmError if there is none."""
    if "nodes" not in answers.texts:
        raise SlurmError(f"the nodes could not be read: {answers.failures.get('nodes', 'no answer')}")
    nodes, problems = _read_nodes(answers.texts["nodes"])
    if not nodes:
        cause = problems[0].message if problems else "there is no NodeName= record, as `scontrol show nodes` prints"
        raise SlurmError(f"the nodes could not be read: {cause}")
    return nodes, problems


@lru_cache(1)  # the screen reads them before the slower queries are in, and again after
def _read_nodes(text: str) -> tuple[tuple[Node, ...], list[Problem]]:
    problems: list[Problem] = []
    return read_nodes(text, problems), problems


def _partitions(text: str, problems: list[Problem]) -> list[tuple[Partition, str]]:
    found = read_partitions(text, problems)
    if not found:
        raise InputError("there is no readable PartitionName= record")
    return found


def _with_hidden_nodes(nodes: tuple[Node, ...], listed: list[tuple[Partition, str]]) -> dict[str, Partition]:
    """The partitions that list nodes which Slurm does not show, with those noted."""
    shown = {"ALL", *(node.name for node in nodes)}
    return {
        partition.name: partition._replace(hidden_nodes=hidden)
        for partition, hosts in listed
        if (hidden := tuple(name for name in hostlist.expand(hosts) if name not in shown))
    }


def _joined(
    nodes: tuple[Node, ...], listed: list[tuple[Partition, str]]
) -> tuple[tuple[Node, ...], dict[str, Partition]]:
    """Completes the nodes' partitions and the list of partitions from each other, as either may be left out."""
    partitions = {partition.name: partition for partition, _ in listed}
    if not any(node.partitions for node in nodes):
        of_node: dict[str, list[str]] = {}
        for partition, hosts in listed:
            for name in hostlist.expand(hosts):
                of_node.setdefault(name, []).append(partition.name)
        nodes = tuple(replace(node, partitions=tuple(of_node.get(node.name, ()) if listed else [""])) for node in nodes)
    for names in dict.fromkeys(node.partitions for node in nodes):
        partitions |= {name: bare_partition(name) for name in names if name not in partitions}
    return nodes, partitions
