"""Reads associations and QOS, with their limits and what is in use, from sources that each lack something.

`scontrol show assoc_mgr` has the account tree and what is in use. `sacctmgr` has flags, the QOS that a user may take,
and the per-user limits of a QOS that this user has not used yet. `sshare` adds this user's fair share.
"""

import re

from gputui.model.cluster import User
from gputui.model.findings import Problem
from gputui.model.limits import Accounting, Association, LimitValues, Qos
from gputui.slurm import queries
from gputui.slurm.records import Fields, fields_of, read_each, whole, words
from gputui.syntax.gres import tres
from gputui.syntax.quantities import slurm_time

_LIMIT = re.compile(r"(?<!\S)((?:Grp|Max|Min)\w+)=(\S+)")
_AMOUNT = re.compile(r"(?:([^=,]+)=)?(N|\d+)(?:\((\d+)[\d.]*\))?")
_SHARE = re.compile(r"(?m)^ *([^|\n]+)\|([^|\n]*)\|(\d+\.\d+)\s*$")
_HOLDER = re.compile(r"\n[ \t]*([^\s=]+)[ \t]*(?=\n\s*MaxJobsP[AU]=)")


def read_accounting(texts: dict[str, str], cluster: str, user: User | None, problems: list[Problem]) -> Accounting:
    """Joins those of the answers in `texts` that are there."""
    mine, accounts, qos = _of_controller(texts["assoc_mgr"], user, problems) if "assoc_mgr" in texts else Accounting()
    if "associations" in texts and user:
        rows = _rows("associations", texts, queries.ASSOCIATION_FIELDS, problems)
        mine = _with_association_rows(mine or (), [row for row in rows if not cluster or row["Cluster"] == cluster])
    if mine and "shares" in texts:
        mine = _with_fair_shares(mine, texts["shares"])
    if "qos" in texts:
        qos = qos or {}
        for row in _rows("qos", texts, queries.QOS_FIELDS, problems):
            qos[row["Name"]] = _with_row(qos.get(row["Name"]) or Qos(row["Name"], {}), row)
    return Accounting(mine, accounts, qos)


def _of_controller(text: str, user: User | None, problems: list[Problem]) -> Accounting:
    """Reads `scontrol show assoc_mgr`."""
    associations, _, qos_text = text.partition("QOS Records")
    owned = list(read_each(associations, "ClusterName", _association, problems))
    accounts = {entry.account: entry for owner, entry in owned if not owner}
    mine = None
    if user and owned:
        mine = tuple({(entry.account, entry.partition): entry for owner, entry in owned if owner == user.name}.values())
    listed = read_each(qos_text, "QOS", lambda record: _qos(record, user), problems)
    return Accounting(mine, accounts, {entry.name: entry for entry in listed} or None)


def _with_association_rows(mine: tuple[Association, ...], rows: list[Fields]) -> tuple[Association, ...]:
    """Adds what sacctmgr tells of this user's associations."""
    found = {(entry.account, entry.partition): entry for entry in mine}
    for row in rows:
        key = account, partition = row["Account"], row["Partition"]
        stated = _limits(row, queries.ASSOCIATION_LIMITS)
        known = found.get(key) or Association(account, stated, partition=partition)
        found[key] = known._replace(qos=words(row["QOS"]), default_qos=row["DefaultQOS"])
    return tuple(found.values())


def _with_fair_shares(mine: tuple[Association, ...], text: str) -> tuple[Association, ...]:
    shares = {(account, partition): min(1, float(share)) for account, partition, share in _SHARE.findall(text)}
    return tuple(entry._replace(fair_share=shares.get((entry.account, entry.partition))) for entry in mine)


def _amounts(text: str) -> tuple[LimitValues, LimitValues]:
    """The limits and the use in `GrpTRES=cpu=N(7),gres/gpu=2(1)` and its like."""
    limits, used = {}, {}
    for kind, values in _LIMIT.findall(text):
        for resource, limit, use in _AMOUNT.findall(values):
            if limit != "N":
                limits[kind, resource.lower()] = int(limit)
            if use not in ("", "0"):
                used[kind, resource.lower()] = int(use)
    return limits, used


def _association(record: str) -> tuple[str, Association]:
    """Reads an association, and names its user. An account's own has none."""
    fields = fields_of(record)
    owner, parent = (fields.get(key, "").partition("(")[0] for key in ("UserName", "ParentAccount"))
    is_default = fields.get("DefAssoc") == "Yes"
    association = Association(fields["Account"], *_amounts(record), parent, fields.get("Partition", ""), is_default)
    return owner, association._replace(priority=whole(fields, "Priority", 0))


def _qos(record: str, user: User | None) -> Qos:
    head, _, users = record.partition("User Limits")
    head, _, accounts = head.partition("Account Limits")
    limits, used = _amounts(head)
    by_account = {}
    for holder, text in _holders(accounts):
        account_limits, by_account[holder] = _amounts(text)
        limits |= account_limits
    for holder, text in _holders(users):
        user_limits, user_used = _amounts(text)
        limits |= user_limits
        if user and holder.partition("(")[0] in (user.name, str(user.uid)):
            used |= user_used
    fields = fields_of(head)
    return Qos(fields["QOS"].partition("(")[0], limits, used, by_account, priority=whole(fields, "Priority", 0))


def _holders(text: str) -> list[tuple[str, str]]:
    """Splits a QOS's limits for each user or account into the holder and its text."""
    parts = _HOLDER.split(text)[1:]
    return list(zip(parts[::2], parts[1::2]))


def _rows(query: str, texts: dict[str, str], columns: tuple[str, ...], problems: list[Problem]) -> list[Fields]:
    rows = [line.strip().split("|") for line in texts[query].splitlines() if line.strip()]
    complete = [row for row in rows if len(row) >= len(columns) - 1]
    skipped = ("|".join(row)[:60] for row in rows if row not in complete)
    problems += [Problem(query, f"sacctmgr's line {line!r} was skipped") for line in skipped]
    return [dict(zip(columns, [*row, ""])) for row in complete]


def _limits(row: Fields, names: dict[str, str]) -> LimitValues:
    limits: LimitValues = {}
    for column, kind in names.items():
        if "=" in row[column]:
            limits |= {(kind, resource.lower()): amount for resource, amount in tres(row[column])}
        elif row[column]:
            limits[kind, ""] = slurm_time(row[column]) if "Wall" in kind else int(row[column])
    return limits


def _with_row(qos: Qos, row: Fields) -> Qos:
    """Adds what sacctmgr tells of a QOS."""
    flags = frozenset(words(row["Flags"].lower()))
    # Relative limits are percentages here; the controller has them as numbers.
    stated = {} if "relative" in flags else _limits(row, queries.QOS_LIMITS)
    return qos._replace(
        limits=stated | qos.limits,
        flags=flags,
        preempts=frozenset(words(row["Preempt"])),
        preempt_mode=row["PreemptMode"].upper() or "CLUSTER",
        usage_factor=float(row["UsageFactor"] or 1),
        limit_factor=float(row["LimitFactor"]) if row["LimitFactor"] else None,
    )
