"""Turns Slurm's answers into a `Cluster`. They may be live, a snapshot's or the demo's."""

from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

from gputui.cluster.state import Cluster
from gputui.forecast.run_times import RunTimeHistory
from gputui.model import releases
from gputui.model.cluster import Config, JobRules, Partition, Reservation, User
from gputui.model.errors import InputError, SlurmError
from gputui.model.findings import Problem
from gputui.model.job import Job
from gputui.model.limits import Accounting
from gputui.model.node import Node
from gputui.model.site import Site
from gputui.slurm import queries
from gputui.slurm.accounting import read_accounting
from gputui.slurm.nodes import read_nodes
from gputui.slurm.policy import bare_partition, read_config, read_partitions, read_reservations
from gputui.slurm.queue import read_jobs
from gputui.syntax import hostlist

T = TypeVar("T")
_ACCOUNTING = ("assoc_mgr", "associations", "qos")


class Answers(NamedTuple):
    """What Slurm's commands printed, and who asked when."""

    texts: dict[str, str]  # by query
    failures: dict[str, str]  # why a query has no text
    user: User | None
    taken: float
    zone: tzinfo | None = None
    history: RunTimeHistory | None = None  # a snapshot's


def read_cluster(
    answers: Answers,
    site: Site,
    ask_history: Callable[[Cluster], RunTimeHistory | None] | None = None,
    ask_wckey: Callable[[str], str] = lambda _: "",
) -> Cluster:
    texts, failures = dict(answers.texts), dict(answers.failures)
    problems: list[Problem] = []

    def attempt(name: str, read: Callable[[str], T], fallback: T) -> T:
        try:
            return read(texts[name]) if name in texts else fallback
        except (KeyError, ValueError) as error:
            del texts[name]
            failures[name] = str(error)
            return fallback

    if "nodes" not in texts:
        raise SlurmError(f"the nodes could not be read: {failures.get('nodes', 'no answer')}")
    nodes, skipped = _nodes(texts["nodes"])
    problems += skipped
    if not nodes:
        cause = (
            str(problems[0].message) if problems else "there is no NodeName= record, as `scontrol show nodes` prints"
        )
        raise SlurmError(f"the nodes could not be read: {cause}")
    config = attempt("config", read_config, Config(JobRules()))
    listed: list[tuple[Partition, str]] = attempt("partitions", lambda text: _partitions(text, problems), [])
    nodes, partitions = _joined(nodes, listed)
    if config.release in releases.SLEEPING_CLOUD_NODES_ARE_HIDDEN and "cloud" not in config.private:
        partitions |= _with_hidden_nodes(nodes, listed)
    reservations: tuple[Reservation, ...] = attempt(
        "reservations", lambda text: read_reservations(text, answers.zone, problems), ()
    )
    jobs: tuple[Job, ...] = attempt(
        "jobs", lambda text: read_jobs(text, answers.user, answers.zone, config.release, problems), ()
    )
    accounting = Accounting()
    if config.has_accounting:
        for name in _ACCOUNTING:  # each on its own first, so that a bad one costs only itself
            attempt(name, lambda text, name=name: read_accounting({name: text}, config.name, answers.user, []), None)  # type: ignore[misc]
        accounting = read_accounting(texts, config.name, answers.user, problems)
    needless = queries.OPTIONAL if config.has_accounting else (*queries.OPTIONAL, *_ACCOUNTING)
    missing = [name for name in queries.ALL if name not in texts and name not in needless]
    failed = [name for name in missing if name in failures]
    problems += [Problem(name, f"{name} could not be read: {failures[name]}") for name in failed]
    zone, history = answers.zone, answers.history  # all that stays of the answers
    cluster: Cluster = Cluster(
        nodes=nodes,
        partitions=partitions,
        config=config,
        accounting=accounting,
        reservations=reservations,
        jobs=jobs,
        history=cache(lambda: ask_history(cluster) if ask_history else history),
        own_wckey=cache(lambda: ask_wckey(config.name)),
        user=answers.user,
        now=answers.taken,
        zone=zone,
        missing=frozenset(missing),
        problems=tuple(problems),
        site=site,
    )
    return cluster


@lru_cache(1)
def _nodes(text: str) -> tuple[tuple[Node, ...], list[Problem]]:
    """Reads the nodes. It remembers, since the screen reads them before the slower queries are in, and again after."""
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
