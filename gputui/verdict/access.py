"""Who may use a partition, under which account and QOS, and what each of those is meant for."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.model import releases
from gputui.model.base import UNLIMITED
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Message, fact
from gputui.model.format import listed
from gputui.model.limits import Association, Qos
from gputui.model.request import Request, Tool
from gputui.syntax.resources import parse_resources
from gputui.verdict.result import Cause, refusal

# No table of Slurm's says what a partition, a QOS or an account is for, but sites name them alike.
_FOR_SHELLS = re.compile(r"interac|(?<![a-z])int(er)?(?![a-z])", re.IGNORECASE)
_FOR_TRIALS = re.compile(r"debug|devel|test|(?<![a-z])(dev|dbg)(?![a-z])|gpudev", re.IGNORECASE)
_FOR_WHOLE_NODES = re.compile(r"bynode|whole|excl|full", re.IGNORECASE)
_HALF_OF_A_PROJECT = re.compile(r"[-_@.]([cg]pu|[cg])$")


class AccountAndQos(NamedTuple):
    """The account and QOS that a job would run under. Empty where that cannot be seen."""

    account: str
    association: Association | None
    qos: str
    binding: tuple[Qos, ...]  # the partition's QOS and the job's, the stronger first
    flags: frozenset[str]  # of the job's QOS
    causes: tuple[Cause, ...]


class AccountQosPair(NamedTuple):
    """An --account and a --qos to ask for. None stands for the default."""

    account: str | None
    qos: str | None


def enforces(cluster: Cluster, what: str) -> bool:
    """Whether AccountingStorageEnforce has this word. Most others imply "associations"."""
    enforce = cluster.config.enforce
    return bool(enforce - {"nojobs", "nosteps"}) if what == "associations" else what in enforce or "all" in enforce


def enforces_partition_limits(cluster: Cluster) -> bool:
    """Whether a job that breaks a partition's rules is refused at submission. If not, it is left pending."""
    return cluster.config.enforce_partition_limits != "NO"


def associations_in(cluster: Cluster, partition: str) -> dict[str, Association]:
    """The user's associations, by account, the default first. One for this partition beats the general one."""
    mine = sorted(cluster.accounting.mine or (), key=lambda found: (not found.is_default, bool(found.partition)))
    return {association.account: association for association in mine if association.partition in ("", partition)}


def account_names(cluster: Cluster) -> set[str]:
    """The names that this user may give to --account. A submit plugin may take a project's name too."""
    names = {association.account for association in cluster.accounting.mine or ()}
    return names | set(map(project_of, names)) if cluster.config.submit_plugins else names


def account_and_qos_in(cluster: Cluster, partition: Partition, account: str | None, qos: str | None) -> AccountAndQos:
    """The account and QOS that a job gets in this partition, given its --account and --qos."""
    return _account_and_qos(cluster, partition.name, account, qos)


def qos_choices(cluster: Cluster, asked: str | None) -> list[str]:
    """The names in --qos, as Slurm tries them: by priority. Before 24.11 a list counts as one name."""
    if not asked:
        return []
    names = dict.fromkeys(filter(None, asked.lower().split(",")))
    if len(names) < 2 or cluster.config.release not in releases.QOS_MAY_BE_A_LIST:
        return [asked.lower()]
    known = cluster.accounting.qos or {}
    return sorted(names, key=lambda name: -known[name].priority if name in known else 0)


@remembered
def _account_and_qos(cluster: Cluster, name: str, asked_account: str | None, asked_qos: str | None) -> AccountAndQos:
    partition = cluster.partitions[name]
    account, association, causes = _account(cluster, name, (asked_account or "").lower())
    qos = next(iter(qos_choices(cluster, asked_qos)), "") or _default_qos(association)
    if fault := _qos_fault(cluster, account, qos, association.qos if association else None):
        causes.append(refusal(Code.BAD_QOS, fault, "qos"))
    is_valid = not causes
    causes += _closed_to_the_user(cluster, partition)
    if is_valid:
        causes += _closed_to_the_account(cluster, partition, account)
        causes += _closed_to_the_qos(cluster, partition, qos)
    own = (cluster.accounting.qos or {}).get(qos or "normal")
    flags = own.flags if own else frozenset()
    return AccountAndQos(account, association, qos, binding_qos(cluster, partition, qos), flags, tuple(causes))


def _account(cluster: Cluster, partition: str, asked: str) -> tuple[str, Association | None, list[Cause]]:
    """The account that the job runs under, its association, and why Slurm refuses it, if it does."""
    mine, usable = cluster.accounting.mine, associations_in(cluster, partition)
    default = next((found.account for found in mine or () if found.is_default), next(iter(usable), ""))
    association = usable.get(asked or default)
    if association is None and mine is not None and enforces(cluster, "associations"):
        return asked, None, [_no_account(cluster, partition, asked or default, tuple(usable))]
    association = association or usable.get(default)  # Slurm falls back to it where it enforces nothing
    return association.account if association else asked, association, []


def _default_qos(association: Association | None) -> str:
    if association is None or association.qos is None:
        return ""
    return association.default_qos or (association.qos[0] if len(association.qos) == 1 else "normal")


def binding_qos(cluster: Cluster, partition: Partition, qos: str) -> tuple[Qos, ...]:
    """The partition's QOS and the job's, the stronger first."""
    known = cluster.accounting.qos or {}
    own, other = known.get(qos or "normal"), known.get(partition.qos)
    order = (own, other) if own and "overpartqos" in own.flags else (other, own)
    return tuple({found.name: found for found in order if found}.values())


def _no_account(cluster: Cluster, partition: str, account: str, usable: tuple[str, ...]) -> Cause:
    if not cluster.accounting.mine:
        link = f" ({cluster.site.link})" if cluster.site.link else ""
        message = (
            "you have no Slurm account here, and jobs need one: "
            f"ask your group's leader or the cluster's support{link} to add you"
        )
        return refusal(Code.NO_ACCOUNT, message)
    by_partition = not usable or any(association.partition for association in cluster.accounting.mine)
    where = f" in {partition}" if by_partition and partition else ""
    message = f"you may not use the account {account}{where}{_you_have(usable)}"
    return refusal(Code.BAD_ACCOUNT, message, "account", "partition")


def _you_have(names: tuple[str, ...] | None) -> str:
    return f"; you have {listed(names)}" if names else ""


def _qos_fault(cluster: Cluster, account: str, qos: str, granted: tuple[str, ...] | None) -> Message | None:
    if "," in qos:
        if cluster.config.release in releases.QOS_MAY_BE_A_LIST:
            return "a list of QOS needs two different names"
        return "a list of QOS needs Slurm 24.11 or later"
    if qos and cluster.accounting.qos is not None and qos not in cluster.accounting.qos:
        return f"there is no QOS {qos}{_you_have(granted)}"
    if qos and granted is not None and qos not in granted and enforces(cluster, "qos"):
        return f"your account {account} may not use the QOS {qos}{_you_have(granted)}"
    return None


def _closed_to_the_user(cluster: Cluster, partition: Partition) -> Iterator[Cause]:
    user, name, config = cluster.user, partition.name, cluster.config
    if partition.state in ("DRAIN", "INACTIVE"):
        yield refusal(Code.PARTITION_CLOSED, f"the partition {name} takes no new jobs ({partition.state})", "partition")
    if not user or user.uid == 0:
        return
    if partition.root_only:
        yield refusal(Code.PARTITION_CLOSED, f"only root may submit to {name}", "partition")
    if not partition.groups.admits(*user.groups):
        refused = enforces_partition_limits(cluster) or config.release in releases.WRONG_GROUP_IS_ALWAYS_REFUSED
        message = _partition_bars_group(name, partition.groups.allow)
        yield Cause("never", Code.PARTITION_CLOSED, message, ("partition",), refused=refused)


def _closed_to_the_account(cluster: Cluster, partition: Partition, account: str) -> Iterator[Cause]:
    inherits = cluster.config.release in releases.ALLOW_ACCOUNTS_COVERS_CHILDREN
    if not account or (inherits and not enforces(cluster, "associations")):
        return
    above = [level.account for level in cluster.accounting.lineage(account)] if inherits else []
    if partition.accounts.admits(account, *above):
        return
    # With the account tree hidden, a parent account may be what lets us in.
    parent_may_do = inherits and not above and partition.accounts.allow is not None
    yield Cause(
        "unknown" if parent_may_do else "never",
        Code.PARTITION_CLOSED,
        _partition_bars_account(partition.name, partition.accounts.allow, account, parent_may_do),
        ("partition", "account"),
        refused=enforces_partition_limits(cluster),
    )


def _closed_to_the_qos(cluster: Cluster, partition: Partition, qos: str) -> Iterator[Cause]:
    if qos and not partition.qos_access.admits(qos):
        message = partition_bars_qos(partition.name, partition.qos_access.allow, qos)
        refused = enforces_partition_limits(cluster)
        yield Cause("never", Code.PARTITION_CLOSED, message, ("qos", "partition"), refused=refused)


@fact
def _partition_bars_group(partition: str, allowed: frozenset[str] | None) -> str:
    return f"{partition} is only for the group {_any_of(allowed)}"


@fact
def _partition_bars_account(partition: str, allowed: frozenset[str] | None, account: str, parents_hidden: bool) -> str:
    rule = f"is only for the account {_any_of(allowed)}" if allowed else "bars some accounts"
    return f"{partition} {rule}, and yours is {account}" + (", whose parents are hidden" if parents_hidden else "")


@fact
def partition_bars_qos(partition: str, allowed: frozenset[str] | None, qos: str) -> str:
    if allowed:
        return f"{partition} takes only the QOS {_any_of(allowed)}, not {qos}"
    return f"{partition} bars the QOS {qos}"


def _any_of(names: frozenset[str] | None) -> str:
    return listed(sorted(names or ()), "or")


def usable_account_qos_pairs(
    cluster: Cluster, partition: Partition, account: str | None = None, qos: str | None = None
) -> list[AccountQosPair]:
    """The pairs that let this user into the partition, defaults first. A given account or QOS stays."""
    return _usable_pairs(cluster, partition.name, account, qos)


@remembered
def _usable_pairs(cluster: Cluster, partition: str, account: str | None, qos: str | None) -> list[AccountQosPair]:
    pairs = []
    other_accounts = [name for name, found in associations_in(cluster, partition).items() if not found.is_default]
    for tried_account in [account] if account else [None, *other_accounts]:
        default = _account_and_qos(cluster, partition, tried_account, None)
        granted = (default.association and default.association.qos) or ()
        for tried_qos in [qos] if qos else [None, *(name for name in granted if name != default.qos)]:
            causes = _account_and_qos(cluster, partition, tried_account, tried_qos).causes
            if all(cause.outcome != "never" for cause in causes):
                pairs.append(AccountQosPair(tried_account, tried_qos))
    return sorted(pairs, key=lambda pair: pair.qos is not None)


def likeliest_first(
    cluster: Cluster, request: Request, partition: Partition, pairs: list[AccountQosPair]
) -> list[AccountQosPair]:
    """Orders pairs by how likely the user means them.

    GPUs go to the account for them. The default QOS comes first, then that with the shortest time limit that fits.
    """
    if len(pairs) < 2:
        return pairs
    resources, known = parse_resources(request, cluster.config.release), cluster.accounting.qos or {}
    accounts = list(associations_in(cluster, partition.name))
    for_gpus = gpu_account(accounts[0], accounts) if accounts and resources.gpu else None
    accounts.sort(key=lambda account: account != for_gpus)
    preemptable = {name for qos in known.values() for name in qos.preempts}

    def order(pair: AccountQosPair) -> tuple[int, ...]:
        effective = account_and_qos_in(cluster, partition, *pair)
        longest = known[pair.qos].max_minutes if pair.qos in known else UNLIMITED
        return (
            for_gpus not in (None, effective.account),
            pair.qos is not None,
            longest < resources.minutes,
            is_only_for_shells(request.tool, effective.qos),
            pair.qos in preemptable,
            accounts.index(effective.account) if effective.account in accounts else 0,
            longest,
        )

    return sorted(pairs, key=order)


@remembered
def open_partitions(cluster: Cluster) -> list[Partition]:
    """The partitions that this user may use without a reservation."""
    unreserved = (partition for partition in cluster.partitions.values() if not partition.needs_reservation)
    return [partition for partition in unreserved if usable_account_qos_pairs(cluster, partition)]


def is_only_for_shells(tool: Tool, *names: str) -> bool:
    """Whether this is a batch job, and one of these names says that it is for interactive work."""
    return tool == "sbatch" and any(map(_FOR_SHELLS.search, names))


def suits_the_tool(tool: Tool, partition: str) -> bool:
    """Whether a partition's name suits the command: those for debugging suit shells, and the rest batch jobs."""
    return (tool != "sbatch") == bool(_FOR_SHELLS.search(partition) or _FOR_TRIALS.search(partition))


def is_for_whole_nodes(partition: str) -> bool:
    return bool(_FOR_WHOLE_NODES.search(partition))


def project_of(account: str) -> str:
    """An account's project. Sites that bill GPUs apart split a project in two, such as ada_cpu and ada_gpu."""
    return _HALF_OF_A_PROJECT.sub("", account.lower())


def gpu_account(account: str, accounts: Iterable[str]) -> str | None:
    """The one of these that is the GPU half of the account's project."""
    halves = (other for other in accounts if project_of(other) == project_of(account) != other)
    return next((other for other in halves if other.endswith(("g", "gpu"))), None)
