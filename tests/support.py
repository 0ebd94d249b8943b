"""What many tests share."""

import json
import shutil
import signal
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pexpect
import pyte
import pytest

from gputui.flow.load import load
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.options import Dialect
from gputui.syntax.source import CommandLine, read_source

TESTS = Path(__file__).parent
ROOT = TESTS.parent
LAB = TESTS / "lab"
RECORDED = LAB / "recorded"
CORPUS = ROOT.parent / "shared" / "corpus"
DEMO = ROOT / "gputui" / "slurm" / "demo"
IDLE, BUSY = (LAB / "campus" / "snapshots" / f"22.05-{state}" for state in ("idle", "busy"))
GPUTUI = [sys.executable, "-m", "gputui"]
KEYS = {"enter": "\r", "tab": "\t", "esc": "\x1b", "down": "\x1b[B", "f2": "\x1bOQ", "f3": "\x1bOR", "f4": "\x1bOS",
        "f5": "\x1b[15~", "f7": "\x1b[18~", "^c": "\x03", "^o": "\x0f", "^t": "\x14", "^y": "\x19",
        "^f": "\x06", "^z": "\x1a", "up": "\x1b[A"}  # fmt: skip

TRACES = ROOT.parent / "shared" / "traces"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="other sites' output is not part of the project")


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def all(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.all
        return only


def complaints(answer):
    return [(one["code"], one["line"]) for one in answer["findings"] if one["severity"] != "advice"]


def codes(answer):
    return {one["code"] for one in answer["findings"]}


@cache
def cluster_of(path):
    return load(ClusterSource(str(path))).cluster


def request_of(options):
    words = options.split() if isinstance(options, str) else options
    return read_source("", CommandLine("sbatch", words), None, {}, Dialect()).request


def altered(folder, snapshot=IDLE, **changes):
    """A copy of a snapshot in which each named file has one text replaced by another, or is gone (None)."""
    copy = Path(shutil.copytree(snapshot, folder / f"snapshot-{len(list(folder.iterdir()))}"))
    for name, change in changes.items():
        path = copy / f"{name}.txt"
        if change is None:
            path.unlink()
        else:
            assert change[0] in path.read_text()
            path.write_text(path.read_text().replace(*change))
    return copy


def _as_at_login():
    """Tests that run under nohup or in the background would pass their ignored signals on."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    """A program on a real pseudo-terminal, and the screen as a user would see it."""

    def __init__(self, argv, env=None, cwd=None, size=(80, 24)):
        self.child = pexpect.spawn(argv[0], argv[1:], env=env, cwd=cwd, dimensions=size[::-1], preexec_fn=_as_at_login)
        self.screen = pyte.Screen(*size)
        self.stream = pyte.ByteStream(self.screen)
        self.raw, self.keys = b"", 0

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def read(self, seconds=0.05):
        try:
            data = self.child.read_nonblocking(65536, seconds)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        self.stream.feed(data)
        return True

    def shows(self, words):
        """Whether the words are on the screen, on one row or wrapped: between words, or within one at the edge."""
        return any(words in " ".join(row_break.join(self.screen.display).split()) for row_break in (" ", ""))

    def sees(self, words, within=40):
        deadline = time.monotonic() + within
        while not self.shows(words):
            assert self.read() and time.monotonic() < deadline, f"no {words!r} in:\n{self.text}"
        return True

    def press(self, *keys):
        assert "esc" not in keys[:-1], "Esc and a key soon after it read as one key: see what Esc did first"
        for key in keys:
            self.keys += 1
            self.child.send(KEYS.get(key, key))
            self.read()

    def ends(self, within=40):
        deadline = time.monotonic() + within
        while self.read():
            assert time.monotonic() < deadline, f"still running:\n{self.text}"
        self.child.close()
        return self.child.exitstatus

    @property
    def restored(self):
        return self.raw.rfind(b"\x1b[?1049l") > self.raw.rfind(b"\x1b[?1049h") and b"Traceback" not in self.raw
