"""Slurm's answers without other people's names, or any job's name, and with the same verdicts and forecasts."""

import re
from collections.abc import Callable

from gputui.forecast.habits import OTHERS, digest, is_session, merged
from gputui.model.cluster import User
from gputui.model.scheduling import History
from gputui.slurm.queries import JOB_FIELDS, SEPARATOR
from gputui.slurm.queue import COLUMN, job_rows
from gputui.slurm.reading import Answers

_SOMEONE = "someone"
_OWNER = COLUMN["UserName"]
_CONFIG_KEYS = re.compile(
    r"(AccountingStorage(Enforce|TRES|Type)|ClusterName|CliFilterPlugins|(Def|Max)MemPer\w+|EnforcePartLimits|GresTypes"
    r"|JobDefaults|JobFileAppend|JobSubmitPlugins|LaunchParameters|MaxArraySize|MaxTasksPerNode|Preempt(Type|Mode)"
    r"|Priority(Type|Flags|Weight\w+|MaxAge|CalcPeriod|DecayHalfLife|FavorSmall)"
    r"|PrivateData|Scheduler(Type|Parameters)|SelectType\w*|SLURM_VERSION) *="
)


def anonymous(answers: Answers) -> Answers:
    assert answers.user
    user = answers.user
    texts = {name: _RULES.get(name, lambda text, _: text)(text, user) for name, text in answers.texts.items()}
    rows = [row for row in job_rows(answers.texts.get("jobs", "")) if len(row) == len(JOB_FIELDS)]
    others = dict.fromkeys(row[_OWNER] for row in rows if row[_OWNER] != user.name)
    labels = {name: f"{_SOMEONE}{number or ''}" for number, name in enumerate(others)} | {user.name: user.name}
    if "jobs" in texts:
        names = _job_names([row for row in rows if row[_OWNER] == user.name])
        texts["jobs"] = "".join(_job(row, labels, names.get(row[0], "")) for row in rows)
    return answers._replace(texts=texts, history=answers.history and _history(answers.history, labels))


def _nodes(text: str, user: User) -> str:
    # An administrator's notes may name anyone, on any number of lines.
    text = re.sub(r"(?ms)^ +(Reason|Comment|Extra)=.*?(?=^NodeName=|\Z)", "\n", text)
    return re.sub(r" (Owner|MCS_label|NodeAddr|NodeHostName|ReservationName)=\S*", "", text)


def _only_mine(text: str, keys: str, mine: tuple[str, ...]) -> str:
    def replace(found: re.Match[str]) -> str:
        known = (*mine, "ALL", "(null)", "root")  # a leading minus denies
        kept = (name if name.lstrip("-") in known else re.sub("[^-].*", _SOMEONE, name) for name in found[2].split(","))
        return f"{found[1]}={','.join(dict.fromkeys(kept))}"

    return re.sub(rf"\b({keys})=(\S+)", replace, text)


def _partitions(text: str, user: User) -> str:
    return _only_mine(text, "AllowGroups", user.groups)  # a group is often named after one person


def _reservations(text: str, user: User) -> str:
    text = re.sub(r"(?m)\s+Comment=.*", "", text)
    return _only_mine(_only_mine(text, "Users", (user.name,)), "Groups", user.groups)


def _config(text: str, user: User) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if _CONFIG_KEYS.match(line))


def _job_names(mine: list[list[str]]) -> dict[str, str]:
    """By id. They keep what bears on a forecast: which jobs are sessions, and which are namesakes under `singleton`."""
    singletons = dict.fromkeys(row[-1] for row in mine if "singleton" in row[COLUMN["Dependency"]])
    labels = {name: f"name{number}" for number, name in enumerate(singletons, 1)}
    return {row[0]: labels.get(row[-1], "interactive" if is_session(row[-1]) else "") for row in mine}


def _job(row: list[str], labels: dict[str, str], name: str) -> str:
    cells = [*row[:-1], name, "\n"]
    cells[_OWNER] = labels[row[_OWNER]]
    return SEPARATOR.join(cells)


def _history(history: History, labels: dict[str, str]) -> History:
    """A digest could be matched with a list of users, so it gives way to the label's. The absent become one."""
    renamed = {digest(name): digest(label) for name, label in labels.items()}
    tallies = {new: history.tallies[old] for old, new in renamed.items() if old in history.tallies}
    if absent := [tally for owner, tally in history.tallies.items() if owner not in renamed]:
        tallies[OTHERS] = merged(absent)
    return history._replace(tallies=tallies)


def _assoc_mgr(text: str, user: User) -> str:
    def holder(found: re.Match[str]) -> str:
        return found[0] if found[2].partition("(")[0] in (user.name, str(user.uid)) else found[1] + _SOMEONE

    others = rf"(?m)^ClusterName=\S+ Account=\S+ UserName=(?!{re.escape(user.name)}\(| ).*\n(?:[ \t].*\n)*"
    text = re.sub(r"(?m)^ +Comment=.*\n", "", re.sub(others, "", text))
    return re.sub(r"(?m)^( +)(\S+)(?=\n +MaxJobsPU=)", holder, text)


_RULES: dict[str, Callable[[str, User], str]] = {
    "nodes": _nodes,
    "partitions": _partitions,
    "reservations": _reservations,
    "config": _config,
    "assoc_mgr": _assoc_mgr,
}
