"""Slurm's answers, kept for a short time in the user's cache. This module loads fast, as the queries wait for it.

Each answer has a file of its own, so that two processes lose nothing of each other's. Its first line says what it
answers and when. The text follows compressed, with a checksum that shows any damage.
"""

import os
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from gputui.host import files
from gputui.model.errors import InputError

VERSION = 1
_LARGEST = 2**26
_SWEPT_AFTER = 600  # seconds
_CHOOSE_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "TZ")  # the last gives Slurm's times their meaning
_USUAL_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


class Clocks(NamedTuple):
    """A time by two clocks. The wall's may be set back, and the machine's starts again at a boot."""

    wall: float
    machine: float

    @classmethod
    def now(cls) -> "Clocks":
        return cls(time.time(), time.monotonic())

    @property
    def age(self) -> float:
        """The seconds since; endless if either clock has gone back."""
        ages = [now - then for now, then in zip(self.now(), self)]
        return max(ages) if all(age >= 0 for age in ages) else float("inf")


class KeptAnswer(NamedTuple):
    text: str
    age: float


class AnswerCache:
    """The answers that this user got from one cluster, on this machine. `cluster` is that of -M.

    A cluster's name tells nothing before Slurm is asked, and need not be unique. So a cluster is known by all that
    leads Slurm's commands to it, and an edit of slurm.conf or an upgrade makes it another.
    """

    def __init__(self, cluster: str | None) -> None:
        programs = (os.path.join(folder, "scontrol") for folder in os.get_exec_path())
        program = next(filter(os.path.isfile, programs), "")
        route = [os.getuid(), os.uname().nodename, cluster, program, *map(os.environ.get, _CHOOSE_THE_CLUSTER)]
        configs = [named] if (named := os.environ.get("SLURM_CONF")) else _USUAL_CONFIGS
        self._prefix = f"{zlib.crc32(ascii(route).encode()):08x}"
        self._identity = [*route, *map(_last_change, (program, *configs))]
        self._folder = os.path.join(files.cache_folder(), "answers")

    def recall(self, name: str, seconds: float, about: object = None) -> KeptAnswer | None:
        """The answer, if it is no older than that, and was kept with an equal `about`."""
        with suppress(ValueError, zlib.error):
            head, _, packed = files.read_bytes(self._path(name), _LARGEST, "an answer").partition(b"\n")
            wall, machine, subject = head.split(b" ", 2)
            if subject == self._subject(about) and (age := Clocks(float(wall), float(machine)).age) <= seconds:
                return KeptAnswer(zlib.decompress(packed).decode(), age)
        return None

    def keep(self, name: str, text: str, asked: Clocks, about: object = None) -> None:
        """Keeps an answer if it can: a full or read-only home costs only the next question."""
        head = b"%r %r %s\n" % (*asked, self._subject(about))
        with suppress(OSError, InputError):
            self._sweep()
            files.store(self._path(name), head + zlib.compress(text.encode(), 1), durable=False)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, f"{self._prefix}-{name}")

    def _subject(self, about: object) -> bytes:
        return ascii([VERSION, self._identity, about]).encode()

    def _sweep(self) -> None:
        """Removes what is long out of date, such as the answers on other machines that share this home."""
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                if entry.stat(follow_symlinks=False).st_mtime < time.time() - _SWEPT_AFTER:
                    os.unlink(entry.path)


def _last_change(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
