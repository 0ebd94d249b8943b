"""A clock for the follower of a job, on which sleeping takes no time."""

import time

import pytest

_LONGEST_WATCH = 400  # seconds


class Clock:
    """A watch that would wait for ever fails."""

    time = staticmethod(time.time)

    def __init__(self, monkeypatch):
        self.seconds = 0
        self.on_sleep = lambda: None
        monkeypatch.setattr("gputui.flow.follow.time", self)

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds
        self.on_sleep()
        if self.seconds > _LONGEST_WATCH:
            pytest.fail("watch goes on waiting")
