"""Gathers the answers of the cluster that this machine belongs to."""

import contextlib
import grp
import os

from gputui.host import process
from gputui.model import releases
from gputui.model.cluster import User
from gputui.model.errors import NoSlurmError
from gputui.model.releases import Release
from gputui.slurm import queries
from gputui.slurm.policy import read_config
from gputui.slurm.queue import with_exclusiveness
from gputui.slurm.reading import Answers
from gputui.syntax.options import OptionSpec, plugin_options


def this_user() -> User:
    groups = []
    for gid in dict.fromkeys([os.getgid(), *os.getgroups()]):
        with contextlib.suppress(KeyError):
            groups.append(grp.getgrgid(gid).gr_name)
    return User(queries.user_name(), tuple(groups), os.getuid(), os.uname().nodename.partition(".")[0])


def answers_of(batch: queries.QueryBatch, earlier: Answers | None = None) -> Answers:
    """The answers that have come in so far, over the earlier ones that still serve."""
    results = batch.answers()
    if "nodes" in results and results["nodes"].status == process.NOT_FOUND:
        raise NoSlurmError("there is no `scontrol` on this machine. Run this on a login node, or add --demo")
    texts = (earlier.texts if earlier else {}) | batch.recalled
    texts |= {name: result.out for name, result in results.items() if result.ok}
    failures = (earlier.failures if earlier else {}) | {name: r.complaint for name, r in results.items() if not r.ok}
    user = this_user()
    has_jobs = "jobs" in results and f"{queries.SEPARATOR}{user.name}{queries.SEPARATOR}" in texts.get("jobs", "")
    if has_jobs and _lists_exclusive_apart(texts):
        texts["jobs"] = with_exclusiveness(texts["jobs"], batch.exclusiveness.out)
    return Answers(texts, failures, user, batch.began.wall)


def _lists_exclusive_apart(texts: dict[str, str]) -> bool:
    version = version_in(texts.get("config", ""))
    return version is not None and version in releases.SQUEUE_HAS_EXCLUSIVE_COLUMN


def version_in(config: str) -> Release | None:
    try:
        return read_config(config).version
    except (KeyError, ValueError):  # the reading of the cluster reports it
        return None


def own_wckey(cluster: str) -> str:
    """The user's default WCKey, or nothing. Only staff may list the others."""
    argv = ["sacctmgr", "-nP", "show", "user", queries.user_name(), f"cluster={cluster}", "format=DefaultWCKey"]
    result = queries.ask(argv, timeout=queries.DATABASE_TIMEOUT).result()
    return next(iter(result.out.split()), "") if result.ok else ""


def site_options(release: Release | None) -> tuple[OptionSpec, ...] | None:
    """The options that the site's plugins add to sbatch. None if its help cannot be read."""
    result = queries.ask(["sbatch", "--help"], timeout=4).result()
    return plugin_options(result.out, release) if result.ok and "--" in result.out else None
