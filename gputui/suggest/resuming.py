"""The fix for a job that is longer than any may be: several runs, each going on where the last one stopped."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model.base import UNLIMITED
from gputui.model.choices import UserChoices
from gputui.model.format import duration
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes
from gputui.suggest.offers import Fix, change_in_words, fix_to
from gputui.syntax.quantities import write_time
from gputui.verdict.effective import ceiling
from gputui.verdict.judge import judge
from gputui.verdict.result import Verdict

_MOST_RUNS = 30
SAVES_ON_SIGNAL = (
    "Your program must save and end on the signal USR1, and resume from that:",
    "  import signal, sys",
    "  stop = []",
    "  signal.signal(signal.SIGUSR1, lambda *_: stop.append(True))",
    "  for step in range(load_checkpoint(), steps):  # from 0 if there is none",
    "      train_one_step()",
    "      if stop:",
    "          save_checkpoint(step + 1)",
    "          sys.exit(0)",
)
SAVES_AS_IT_GOES = (
    "The script runs that often, one run at a time, and each is killed unwarned.",
    "So your program must save as it goes, and resume at its next start:",
    "  for step in range(load_checkpoint(), steps):  # from 0 if there is none",
    "      train_one_step()",
    "      if (step + 1) % 1000 == 0 or step + 1 == steps:",
    "          save_checkpoint(step + 1)  # write a new file, and then rename it",
)


class TooLong(NamedTuple):
    """A request that never starts, with what it runs."""

    cluster: Cluster
    request: Request
    verdict: Verdict
    choices: UserChoices | None  # where the builder made it
    own_script: str | None  # its text, where the user wrote the script

    @property
    def minutes(self) -> int:
        return self.verdict.resources.minutes if self.verdict.resources else 0

    @property
    def cap(self) -> int:
        """The longest run that is allowed, if that is less than what was asked for. Otherwise 0."""
        caps = []
        for cause in self.verdict.causes:
            allowed = [short.allowed for short in cause.shortfalls if short.resource == "time"]
            if allowed and cause.is_open_ended:  # several runs spend as much of an allowance as one
                return 0
            caps += allowed[:1]
        cap = min(caps, default=0)
        return cap if cap < self.minutes < UNLIMITED else 0

    @property
    def can_resume(self) -> bool:
        request, options = self.request, self.choices.script_options if self.choices else None
        if request.tool != "sbatch" or self.cluster.site.disables("checkpoint") or "signal" in request:
            return False  # with --signal it has a way of its own
        if self.own_script is not None:
            return "array" not in request and "requeue" not in self.own_script.replace("-requeue", "")
        return "no-requeue" not in request and not (options and (options.is_session or options.port))


def with_resuming(job: TooLong, fixes: Sequence[Fix]) -> list[Fix]:
    """Adds the fix by several runs. It comes first, or else after those that keep the time and the cards."""
    if not job.cap or not job.can_resume:
        return [*fixes]
    shorter = next((fix for fix in fixes if 0 < fix.verdict.minutes < job.minutes), None) or _cut_to_the_cap(job)
    resuming = _in_runs(job, shorter) if shorter else None
    if not resuming:
        return [*fixes]
    whole = (at for at, fix in enumerate(fixes, 1) if fix.verdict.minutes >= job.minutes and not fix.tradeoffs)
    at = max(whole, default=0)
    return [*fixes[:at], resuming, *fixes[at:]]


def _cut_to_the_cap(job: TooLong) -> Fix | None:
    if job.cluster.config.submit_plugins:  # only a fix that the site was asked about will do
        return None
    request = job.request.edited({"time": write_time(job.cap)})
    verdict = judge(job.cluster, request)
    return fix_to(job.request, request, verdict, ()) if verdict.outcome in ("starts", "waits") else None


def _appending(request: Request) -> Changes:
    """Keeps a later run from overwriting the log of an earlier one."""
    logs = filter(None, map(request.get, ("output", "error")))
    return {"open-mode": "append"} if any(not re.search(r"%\d*[ajJ]", log) for log in logs) else {}


def _in_runs(job: TooLong, shorter: Fix) -> Fix | None:
    request, verdict, minutes = shorter.request, shorter.verdict, shorter.verdict.minutes
    runs = ceiling(job.minutes, minutes)
    if runs > _MOST_RUNS:
        return None
    if job.own_script is None:
        fix = shorter._replace(runs=runs, program_needs=SAVES_ON_SIGNAL)
    else:  # a signal would kill a script that has no trap for it, so an array repeats it
        request = request.edited({"array": f"1-{runs}%1"} | _appending(request))
        if (verdict := judge(job.cluster, request)).outcome == "never":
            return None
        fix = shorter._replace(request=request, verdict=verdict, program_needs=SAVES_AS_IT_GOES)
    brief = f"{runs} runs of {duration(minutes)}, resuming"
    flags = fix.flags if job.choices or not fix.flags else [f"with `gputui build {' '.join(fix.flags)}`"]
    change = change_in_words(request.changes_from(job.request), shorter.tradeoffs, flags)
    return fix._replace(change=f"{brief}. {change}", tradeoffs=(brief, *shorter.tradeoffs))
