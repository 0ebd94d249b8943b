"""Who may use a partition, and under which account and QOS."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.model import releases
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Message, Said
from gputui.model.limits import Association, Qos
from gputui.model.request import Request
from gputui.model.units import UNLIMITED
from gputui.syntax.resources import parse_resources
from gputui.verdict.purposes import gpu_account, is_only_for_shells, project_of
from gputui.verdict.result import Cause, OfKind, refusal


class AccountAndQos(NamedTuple):
    """The account and QOS that a job would run under. Empty where that cannot be seen."""

    account: str
    association: Association | None
    qos: str
    binding: tuple[Qos, ...]  # the partition's QOS and the job's, the stronger first
    flags: frozenset[str]  # of the job's QOS
    causes: tuple[Cause, ...]


class AccountQosPair(NamedTuple):
    """None stands for the default."""

    account: str | None
    qos: str | None


def enforces(cluster: Cluster, what: str) -> bool:
    enforce = cluster.config.enforce
    return bool(enforce - {"nojobs", "nosteps"}) if what == "associations" else what in enforce or "all" in enforce


def associations_in(cluster: Cluster, partition: str) -> dict[str, Association]:
    """By account, the default one first. One made for this partition beats the general one."""
    mine = sorted(cluster.accounting.mine or (), key=lambda found: (not found.is_default, bool(found.partition)))
    return {association.account: association for association in mine if association.partition in ("", partition)}


def account_names(cluster: Cluster) -> set[str]:
    """Those that this user may write. A submit plugin may complete a project's name to one of its accounts."""
    names = {association.account for association in cluster.accounting.mine or ()}
    return names | set(map(project_of, names)) if cluster.config.submit_plugins else names


def account_and_qos_in(cluster: Cluster, partition: Partition, account: str | None, qos: str | None) -> AccountAndQos:
    return _account_and_qos(cluster, partition.name, account, qos)


def qos_choices(cluster: Cluster, asked: str | None) -> list[str]:
    """From 24.11 a job may name several, which Slurm tries by their priority."""
    if not asked:
        return []
    names = dict.fromkeys(filter(None, asked.lower().split(",")))
    if len(names) < 2 or cluster.config.release not in releases.QOS_MAY_BE_A_LIST:
        return [asked.lower()]
    known = cluster.accounting.qos or {}
    return sorted(names, key=lambda name: -known[name].priority if name in known else 0)


@remembered
def _account_and_qos(cluster: Cluster, name: str, asked_account: str | None, asked_qos: str | None) -> AccountAndQos:
    accounting, partition = cluster.accounting, cluster.partitions[name]
    account, qos = (asked_account or "").lower(), next(iter(qos_choices(cluster, asked_qos)), "")
    usable = associations_in(cluster, name)
    default = next((mine.account for mine in accounting.mine or () if mine.is_default), next(iter(usable), ""))
    association = usable.get(account or default)
    causes = []
    if association is None and accounting.mine is not None and enforces(cluster, "associations"):
        causes.append(_no_account(cluster, name, account or default, tuple(usable)))
    elif association is None and account:
        association = usable.get(default)  # Slurm falls back to it where it enforces nothing
    account = association.account if association else account

    granted = association.qos if association else None
    if association and not qos and granted is not None:
        qos = association.default_qos or (granted[0] if len(granted) == 1 else "normal")
    if fault := _qos_fault(cluster, account, qos, granted):
        causes.append(refusal(Code.BAD_QOS, fault, "qos"))
    known = accounting.qos or {}
    own = known.get(qos or "normal")
    flags = own.flags if own else frozenset()
    causes += _closed(cluster, partition, "" if causes else account, "" if causes else qos)
    return AccountAndQos(account, association, qos, binding_qos(cluster, partition, qos), flags, tuple(causes))


def binding_qos(cluster: Cluster, partition: Partition, qos: str) -> tuple[Qos, ...]:
    """The partition's QOS and the job's, the stronger first."""
    known = cluster.accounting.qos or {}
    own, other = known.get(qos or "normal"), known.get(partition.qos)
    order = (own, other) if own and "overpartqos" in own.flags else (other, own)
    return tuple({found.name: found for found in order if found}.values())


def _no_account(cluster: Cluster, partition: str, account: str, usable: tuple[str, ...]) -> Cause:
    if not cluster.accounting.mine:
        return refusal(Code.NO_ACCOUNT, Said("user-has-no-account", link=cluster.site.link))
    by_partition = not usable or any(association.partition for association in cluster.accounting.mine)
    fact = Said("account-not-yours", account=account, partition=partition if by_partition else None, yours=usable)
    return refusal(Code.BAD_ACCOUNT, fact, "account", "partition")


def _qos_fault(cluster: Cluster, account: str, qos: str, granted: tuple[str, ...] | None) -> Message | None:
    if "," in qos:
        takes_lists = cluster.config.release in releases.QOS_MAY_BE_A_LIST
        return Said("qos-list-of-one") if takes_lists else Said("qos-list-too-new")
    if qos and cluster.accounting.qos is not None and qos not in cluster.accounting.qos:
        return Said("no-such-qos", qos=qos, yours=granted)
    if qos and granted is not None and qos not in granted and enforces(cluster, "qos"):
        return Said("qos-not-yours", account=account, qos=qos, yours=granted)
    return None


def _closed(cluster: Cluster, partition: Partition, account: str, qos: str) -> Iterator[Cause]:
    user, name, release = cluster.user, partition.name, cluster.config.release
    strict = cluster.config.enforce_partition_limits != "NO"
    if partition.state in ("DRAIN", "INACTIVE"):
        yield refusal(
            Code.PARTITION_CLOSED, Said("partition-drains", partition=name, state=partition.state), "partition"
        )
    if user and user.uid != 0:
        if partition.root_only:
            yield refusal(Code.PARTITION_CLOSED, Said("partition-for-root", partition=name), "partition")
        if not partition.groups.admits(*user.groups):
            fact = Said("partition-for-groups", partition=name, allowed=partition.groups.allow)
            refused = strict or release in releases.WRONG_GROUP_IS_ALWAYS_REFUSED
            yield Cause("never", Code.PARTITION_CLOSED, fact, ("partition",), refused=refused)
    inherits = release in releases.ALLOW_ACCOUNTS_COVERS_CHILDREN
    if account and (not inherits or enforces(cluster, "associations")):
        above = [level.account for level in cluster.accounting.lineage(account)] if inherits else []
        if not partition.accounts.admits(account, *above):
            fact = Said("partition-for-accounts", partition=name, allowed=partition.accounts.allow, account=account)
            cause = Cause("never", Code.PARTITION_CLOSED, fact, ("partition", "account"), refused=strict)
            # With the account tree hidden, a parent account may be what lets us in.
            if inherits and not above and partition.accounts.allow is not None:
                cause = cause._replace(outcome="unknown", message=Said("parent-accounts-hidden", barred=fact))
            yield cause
    if qos and not partition.qos_access.admits(qos):
        fact = Said("partition-for-qos", partition=name, allowed=partition.qos_access.allow, qos=qos)
        yield Cause("never", Code.PARTITION_CLOSED, fact, ("qos", "partition"), refused=strict)


def usable_account_qos_pairs(
    cluster: Cluster, partition: Partition, account: str | None = None, qos: str | None = None
) -> list[AccountQosPair]:
    """Those with which this user gets in, defaults first. An account or QOS that is given stays."""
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
    """The default QOS, and then the one with the shortest time limit that fits. GPUs go to the account for them."""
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
    """Those that this user has a way into."""
    unreserved = (partition for partition in cluster.partitions.values() if not partition.needs_reservation)
    return [partition for partition in unreserved if usable_account_qos_pairs(cluster, partition)]


partition_bars_qos = OfKind("partition-for-qos")
