"""Snapshots: a folder of Slurm's answers, and who asked when. They are saved without other people's names."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import partial

from gputui.forecast.past import History
from gputui.forecast.run_times import OTHERS, digest, is_session, merged
from gputui.host import files
from gputui.model.cluster import User
from gputui.model.errors import InputError
from gputui.slurm import past_cache, past_listing, queries
from gputui.slurm.queries import JOB_FIELDS, SEPARATOR
from gputui.slurm.queue import COLUMN, job_rows
from gputui.slurm.reading import Answers
from gputui.syntax.options import OptionSpec
from gputui.syntax.text import decode, plain_lines

VERSION = 2
LARGEST_FILE = 128 * 2**20
DEMO = os.path.join(os.path.dirname(__file__), "demo")
_HISTORY, _PAST = "history.json", "past.txt"
_SOMEONE = "someone"
_OWNER = COLUMN["UserName"]
_CONFIG_KEYS = (  # those that gputui reads
    r"(AccountingStorage(Enforce|TRES|Type)|ClusterName|CliFilterPlugins|(Def|Max)MemPer\w+|EnforcePartLimits|GresTypes"
    r"|JobDefaults|JobFileAppend|JobSubmitPlugins|LaunchParameters|MaxArraySize|MaxTasksPerNode|Preempt(Type|Mode)"
    r"|Priority(Type|Flags|Weight\w+|MaxAge|CalcPeriod|FavorSmall)"
    r"|PrivateData|Scheduler(Type|Parameters)|SelectType\w*|SLURM_VERSION) *="
)

SiteOptions = tuple[OptionSpec, ...] | None


def load(path: str) -> tuple[Answers, SiteOptions]:
    """Reads a snapshot, or a single file with the output of `scontrol show nodes`."""
    if not os.path.isdir(path):
        return Answers({"nodes": _text(path)}, {}, None, _modified(path)), None
    paths = {name: os.path.join(path, f"{name}.txt") for name in queries.ALL}
    if not os.path.exists(paths["nodes"]):
        raise InputError(f"{path} has no nodes.txt, the output of `scontrol show nodes`")
    texts, failures = {"nodes": _text(paths.pop("nodes"))}, {}
    for name, file in paths.items():
        try:
            texts |= {name: _text(file)} if os.path.exists(file) else {}
        except InputError as error:
            failures[name] = str(error)
    meta_path = os.path.join(path, "meta.json")
    if not os.path.exists(meta_path):
        taken = _modified(os.path.join(path, "nodes.txt"))
        return Answers(texts, failures, None, taken, None, partial(_history, path, taken, None)), None
    from gputui.host.formats import SnapshotMeta

    try:
        meta = SnapshotMeta.read_json(_text(meta_path))
    except InputError as error:
        raise InputError(f"cannot read {meta_path}: {error}") from None
    user = User(meta.user, meta.groups, meta.uid, meta.host)
    taken, zone = meta.time.timestamp(), _zone(meta.zone, meta.time)
    answers = Answers(texts, failures | meta.failures, user, taken, zone, partial(_history, path, taken, zone))
    options = meta.site_options
    return answers, None if options is None else tuple(OptionSpec(name, value) for name, value in options.items())


def _history(folder: str, taken: float, zone: tzinfo | None) -> History | None:
    """The snapshot's past jobs. Without them, the forecast says that it has none to go by."""
    listed = ""
    with suppress(InputError):
        listed = _text(os.path.join(folder, _PAST))
    try:
        run_times = past_cache.from_stored(_text(os.path.join(folder, _HISTORY)))
    except InputError:
        return past_listing.read_history(listed, taken, zone) if listed else None
    return past_listing.with_jobs(run_times, past_listing.read_jobs(listed, taken, zone))


def _zone(name: str, taken: datetime) -> tzinfo:
    """The snapshot's time zone: by name, which knows about summer time, or else by its offset."""
    from zoneinfo import ZoneInfo  # slow to load, and a live cluster does not need it

    offset = taken.utcoffset() or timedelta()
    try:
        if taken.astimezone(ZoneInfo(name)).utcoffset() == offset:
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    return timezone(offset)


def _text(path: str) -> str:
    return plain_lines(decode(files.read_bytes(path, LARGEST_FILE, "a listing"), path))


def _modified(path: str) -> float:
    return os.path.getmtime(path) if os.path.isfile(path) else datetime.now().timestamp()


def _is_ours(folder: str) -> bool:
    """Whether gputui made this snapshot: only then does it say who asked."""
    try:
        answers, _ = load(folder)
    except InputError:
        return False
    return answers.user is not None


def save(folder: str, answers: Answers, options: SiteOptions) -> None:
    """Writes a snapshot into a new folder, or over one that gputui made."""
    assert answers.user
    ours = {"meta.json", _HISTORY, _PAST, *(f"{name}.txt" for name in queries.ALL)}
    present = set(os.listdir(folder)) if os.path.isdir(folder) else set()
    linked = any(os.path.islink(os.path.join(folder, name)) for name in present & ours)
    if present and (linked or not _is_ours(folder)):
        raise InputError(f"{folder} is not empty, and is no snapshot that gputui made; name a new folder")
    files.make_folder(folder)
    taken = datetime.fromtimestamp(answers.taken, answers.zone).astimezone(answers.zone)
    local = os.environ.get("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    meta = {
        "version": VERSION,
        "time": taken.isoformat(timespec="seconds"),
        "zone": str(answers.zone or local or taken.tzname()),
        "user": answers.user.name,
        "uid": answers.user.uid,
        "groups": answers.user.groups,
        "host": answers.user.host,
        "site_options": None if options is None else {option.name: option.value for option in options},
        "failures": {name: cause for name, cause in answers.failures.items() if name not in answers.texts},
    }
    contents = {f"{name}.txt": text for name, text in answers.texts.items()} | {
        "meta.json": json.dumps(meta, indent=1) + "\n"
    }
    if history := answers.history():
        contents[_HISTORY] = json.dumps(past_cache.as_stored(history)) + "\n"
        contents |= {_PAST: past_listing.listing(history.jobs, answers.zone)} if history.jobs else {}
    for name, text in contents.items():
        files.write_atomically(os.path.join(folder, name), text.encode())
    for name in present & ours - contents.keys():
        os.unlink(os.path.join(folder, name))


def anonymous(answers: Answers) -> Answers:
    """The answers without other people's names or any job's name, and with the same verdicts and forecasts."""
    assert answers.user
    user = answers.user
    texts = {name: without_names(name, text, user) for name, text in answers.texts.items()}
    rows = [row for row in job_rows(answers.texts.get("jobs", "")) if len(row) == len(JOB_FIELDS)]
    others = dict.fromkeys(row[_OWNER] for row in rows if row[_OWNER] != user.name)
    labels = {name: f"{_SOMEONE}{number or ''}" for number, name in enumerate(others)} | {user.name: user.name}
    if "jobs" in texts:
        names = _job_names([row for row in rows if row[_OWNER] == user.name])
        texts["jobs"] = "".join(_anonymous_job(row, labels, names.get(row[0], "")) for row in rows)
    history = answers.history()
    return answers._replace(texts=texts, history=lambda: history and _anonymous_history(history, labels))


def without_names(query: str, text: str, user: User) -> str:
    """One answer without other people's names. Those in the queue take `anonymous`."""
    return _ANONYMISERS[query](text, user) if query in _ANONYMISERS else text


def _anonymous_nodes(text: str, user: User) -> str:
    # An administrator's notes may name anyone, on any number of lines.
    text = re.sub(r"(?ms)^ +(Reason|Comment|Extra)=.*?(?=^NodeName=|\Z)", "\n", text)
    return re.sub(r" (Owner|MCS_label|NodeAddr|NodeHostName|ReservationName)=\S*", "", text)


def _only_mine(text: str, keys: str, mine: tuple[str, ...]) -> str:
    """Replaces the names in these keys' lists, except this user's."""

    def replace(found: re.Match[str]) -> str:
        known = (*mine, "ALL", "(null)", "root")  # a leading minus denies
        kept = (name if name.lstrip("-") in known else re.sub("[^-].*", _SOMEONE, name) for name in found[2].split(","))
        return f"{found[1]}={','.join(dict.fromkeys(kept))}"

    return re.sub(rf"\b({keys})=(\S+)", replace, text)


def _anonymous_partitions(text: str, user: User) -> str:
    return _only_mine(text, "AllowGroups", user.groups)  # a group is often named after one person


def _anonymous_reservations(text: str, user: User) -> str:
    text = re.sub(r"(?m)\s+Comment=.*", "", text)
    return _only_mine(_only_mine(text, "Users", (user.name,)), "Groups", user.groups)


def _anonymous_config(text: str, user: User) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if re.match(_CONFIG_KEYS, line))


def _job_names(mine: list[list[str]]) -> dict[str, str]:
    """Stand-in names for this user's jobs, by id. They still tell sessions, and namesakes under `singleton`."""
    singletons = dict.fromkeys(row[-1] for row in mine if "singleton" in row[COLUMN["Dependency"]])
    labels = {name: f"name{number}" for number, name in enumerate(singletons, 1)}
    return {row[0]: labels.get(row[-1], "interactive" if is_session(row[-1]) else "") for row in mine}


def _anonymous_job(row: list[str], labels: dict[str, str], name: str) -> str:
    cells = [*row[:-1], name, "\n"]
    cells[_OWNER] = labels[row[_OWNER]]
    return SEPARATOR.join(cells)


def _anonymous_history(history: History, labels: dict[str, str]) -> History:
    """Goes by the labels, as a digest could be matched with a list of users. The run times of the absent become one."""
    renamed = {digest(name): digest(label) for name, label in labels.items()}
    tallies = {new: history.tallies[old] for old, new in renamed.items() if old in history.tallies}
    if absent := [tally for owner, tally in history.tallies.items() if owner not in renamed]:
        tallies[OTHERS] = merged(absent)
    others = dict.fromkeys(job.owner for job in history.jobs if job.owner not in labels)
    labels = labels | {name: f"{_SOMEONE}{number}" for number, name in enumerate(others, len(labels))}
    return past_listing.renamed(history._replace(tallies=tallies), str, labels.__getitem__)


def _anonymous_assoc_mgr(text: str, user: User) -> str:
    def holder(found: re.Match[str]) -> str:
        return found[0] if found[2].partition("(")[0] in (user.name, str(user.uid)) else found[1] + _SOMEONE

    others = rf"(?m)^ClusterName=\S+ Account=\S+ UserName=(?!{re.escape(user.name)}\(| ).*\n(?:[ \t].*\n)*"
    text = re.sub(r"(?m)^ +Comment=.*\n", "", re.sub(others, "", text))
    return re.sub(r"(?m)^( +)(\S+)(?=\n +MaxJobsPU=)", holder, text)


_ANONYMISERS: dict[str, Callable[[str, User], str]] = {
    "nodes": _anonymous_nodes,
    "partitions": _anonymous_partitions,
    "reservations": _anonymous_reservations,
    "config": _anonymous_config,
    "assoc_mgr": _anonymous_assoc_mgr,
}
