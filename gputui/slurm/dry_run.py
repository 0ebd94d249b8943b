"""Asking the site's submit plugins about a request with --test-only, which submits nothing."""

import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from gputui.cluster.state import Cluster
from gputui.host import process
from gputui.model.errors import InputError
from gputui.model.format import printable
from gputui.model.request import Request
from gputui.model.site_answer import MOST_QUESTIONS, Ask, Lesson, SiteAnswer, Version
from gputui.slurm import live
from gputui.syntax import hostlist
from gputui.syntax.arguments import option_words
from gputui.syntax.options import variables_of

TIMEOUT = 10
_LONGEST_WORDS = 1000
_MOST_AN_HOUR = 60
_ONLY_NAME_THINGS = ("job-name", "output", "error", "mail-user")  # a plugin may want one, but hardly a certain one
# They say how the command behaves, and would hide the answer or need a terminal.
_NOT_OF_THE_JOB = (
    *("wrap", "quiet", "verbose", "wait", "parsable", "test-only", "help", "usage", "version"),
    *("pty", "immediate", "interactive", "x11", "export-file", "jobid"),
)
# Not compiled here: every start imports this, and few ask.
_PLACED = r"Job \d+ to start at .* using (\d+) processors on (?:nodes )?(\S+)(?: in partition (\S+))?"
_SPEAKER = r"(?:^|\s)(?:sbatch|srun|salloc): (?:error: |fatal: )?(?:lua: )?"
_LAST_WORD = (
    r"(?:allocation failure|Batch job submission failed|Job submit/allocate failed|Unable to allocate resources): (.*)"
)
_FROM_A_PLUGIN = "Unspecified error|cli_filter plugin terminated with error"
_NO_ANSWER = (
    "(?i)Unable to contact|timed out|Zero Bytes|(send|receive|connect|connection) failure|Protocol authentication"
    "|temporarily un|standby mode|Could not establish a configuration|Unexpected (missing socket|message)"
)
_COLOUR = r"\x1b\[[0-9;]*m"


class SiteCheck:
    """Asks the site sparingly: each question once, and only so many. It outlives a reading of the cluster."""

    def __init__(self, is_live: bool) -> None:
        self._is_live, self._turn = is_live, threading.Lock()
        self._answers: dict[frozenset[str], SiteAnswer] = {}
        self._asked_at: list[float] = []
        self.own_wckey = cache(live.own_wckey)  # by the cluster's name
        self.settled: dict[str, Version] = {}  # the spelling that was found for each wish
        self.lessons: list[Lesson] | None = None  # None until they are first needed

    def can_ask(self, cluster: Cluster) -> bool:
        return self._is_live and bool(cluster.config.submit_plugins) and not cluster.site.disables("test-only")

    @property
    def has_questions_to_spare(self) -> bool:
        """Whether few were asked in the last hour. Sites limit a user's submissions, and may count these."""
        return len(self._asked_at) < _MOST_AN_HOUR or time.monotonic() - self._asked_at[-_MOST_AN_HOUR] > 3600

    def recall(self, request: Request) -> SiteAnswer | None:
        return self._answers.get(_question(request))

    def forget(self, request: Request) -> None:
        self._answers.pop(_question(request), None)

    def was_refused(self, request: Request, printed: str) -> None:
        """Records the refusal of a real submission, whose word counts over that of --test-only."""
        if answer := read_answer(printed, succeeded=False):
            self._answers[_question(request)] = answer

    def asker(self, most: int = MOST_QUESTIONS, is_wanted: Callable[[], bool] = lambda: True) -> Ask:
        """A function that asks until so many questions are used up, it is not wanted, or the site fails to answer."""
        left = most

        def ask(request: Request) -> SiteAnswer | None:
            nonlocal left
            with self._turn:
                if self.recall(request) is None and left > 0 and is_wanted():
                    self._asked_at.append(time.monotonic())
                    answer = ask_site(request)
                    left = left - 1 if answer else 0
                    self._answers |= {_question(request): answer} if answer else {}
                return self.recall(request)

        return ask


def _question(request: Request) -> frozenset[str]:
    """What identifies a question. Requests that differ only in names get one answer."""
    alike = request.edited({name: "x" for name in _ONLY_NAME_THINGS if name in request})
    return frozenset(argv_for(alike))


def argv_for(request: Request) -> list[str]:
    """The command that asks. salloc has no --test-only, but a plugin cannot tell its jobs from srun's."""
    job = replace(request.edited(dict.fromkeys(_NOT_OF_THE_JOB)), program=())
    if request.tool == "sbatch":
        return ["sbatch", "--test-only", *option_words(job), "--wrap=true"]
    return ["srun", "--test-only", *option_words(job, "srun"), "true"]


def ask_site(request: Request) -> SiteAnswer | None:
    """Asks the site about one request. None if no answer came."""
    argv, asked_at = argv_for(request), time.time()
    # The request has what these would add already.
    hidden = {*variables_of("sbatch"), *variables_of("srun"), "SLURM_JOB_ID", "SLURM_JOBID"}
    result = process.run(argv, TIMEOUT, {name: value for name, value in os.environ.items() if name not in hidden})
    if result.status not in (0, 1, 255):
        return None
    answer = read_answer(f"{result.out}\n{result.err}", result.ok)
    return answer._replace(asked_at=asked_at) if answer else None


def read_answer(printed: str, succeeded: bool) -> SiteAnswer | None:
    """Reads what --test-only printed, or a submission that was refused. None if that is no answer."""
    said, error, placed, is_from_a_plugin = [], "", None, False
    for line in re.sub(_SPEAKER, "\n", re.sub(_COLOUR, "", printed[-100_000:])).splitlines():
        if found := re.search(_PLACED, line):
            placed = found
        elif re.search(_FROM_A_PLUGIN, line):
            is_from_a_plugin = True
        elif found := re.match(_LAST_WORD, line):
            error = printable(found[1].strip())
        elif re.search(r"\w", line):  # not a banner's rule
            said.append(printable(" ".join(line.split())))
    words = " ".join(dict.fromkeys(said))
    words = words if len(words) <= _LONGEST_WORDS else f"…{words[-_LONGEST_WORDS:]}"  # the reason follows any banner
    if not succeeded:
        is_silent = not is_from_a_plugin and (re.search(_NO_ANSWER, error or words) or not (error or words))
        return None if is_silent else SiteAnswer(False, words, error)
    if not placed:
        return None
    try:
        nodes = hostlist.expand(placed[2])
    except InputError:
        nodes = ()
    return SiteAnswer(True, words, "", placed[3] or "", int(placed[1][:9]), nodes)
