"""What a site's submit plugins answer to a request, and what is worth remembering of that."""

from collections.abc import Callable
from typing import NamedTuple

from gputui.model.request import Request

MOST_QUESTIONS = 20  # to the site, for one request


class SiteAnswer(NamedTuple):
    """What --test-only said of one request."""

    accepts: bool
    said: str = ""  # by the plugins, and by Slurm before its last word
    error: str = ""  # Slurm's reason, where it has one of its own
    partition: str = ""
    cpus: int = 0
    nodes: tuple[str, ...] = ()
    asked_at: float = 0

    @property
    def words(self) -> str:
        return f"{self.said} ({self.error})" if self.said and self.error else self.said or self.error


Ask = Callable[[Request], SiteAnswer | None]  # None: no answer is to be had


class Version(NamedTuple):
    """One way to write what the user wants."""

    request: Request
    partition: str  # where it is meant to go, whether or not it says so
    worth: float = 1  # to the user; each change leaves a share of it
    overruled: frozenset[str] = frozenset()  # the user's options that it does not keep
    changed: frozenset[str] = frozenset()  # aspects, but for defaults that follow another partition

    @property
    def options(self) -> frozenset[tuple[str, str]]:
        return frozenset(self.request.options.items())


class Part(NamedTuple):
    """One thing about how a request is written that a site may refuse, such as ("memory", "--mem")."""

    aspect: str
    value: str  # "" for absent, "*" for any, "=" and a name or a number, "--" and an option, or "no " and a feature

    @property
    def name(self) -> str | None:
        return self.value[1:] if self.value.startswith("=") else None

    @property
    def lacked(self) -> str | None:
        return self.value[3:] if self.value.startswith("no ") else None


class Lesson(NamedTuple):
    """How the site took one request."""

    is_shell: bool
    gpus: int
    minutes: int
    taken: frozenset[Part]
    refused: frozenset[Part]
    why: str  # the site's words
    is_flawed: bool  # it got a whole node or too few CPUs, and nothing better was found
    learnt_at: float
