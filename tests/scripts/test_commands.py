"""The command for a job without a script."""

import shlex

import pytest


@pytest.mark.parametrize(
    "code",
    [
        "echo a\necho b",
        "python a.py # it's quick",
        "ls run?.log",
        "ls run[12].log",
        "touch {a,b}.txt",
        "echo '#1' {lr}",
    ],
)
def test_a_wrap_keeps_its_meaning(gputui, code):
    wrap = shlex.split(gputui("build", "--demo", "--wrap", code).out)[-1]
    assert wrap == f"--wrap=export PYTHONUNBUFFERED=1; {code}"


def test_a_wrap_of_plain_words_needs_no_second_shell(gputui):
    assert gputui("build", "--demo", "--script", "--wrap", "echo '#1'").out.endswith("\necho '#1'\n")
