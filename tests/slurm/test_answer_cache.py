"""Slurm's answers in the cache: whose they are, how long they serve, and what may go wrong with the files."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gputui.slurm import answer_cache
from gputui.slurm.answer_cache import AnswerCache, Clocks


def keep(text="normal|", cluster=None, about=None):
    AnswerCache(cluster).keep("qos", text, Clocks.now(), about)


def recalled(cluster=None, about=None):
    kept = AnswerCache(cluster).recall("qos", 60, about)
    return kept and kept.text


def stored():
    return sorted((Path.home() / ".cache/gputui/answers").iterdir())


def test_an_answer_comes_back_for_the_same_subject_and_only_its_owner_can_read_it():
    keep("é\x1f\n", about=["7", "a\nb"])
    assert (recalled(about=["7", "a\nb"]), recalled(about=["8"]), recalled()) == ("é\x1f\n", None, None)
    (file,) = stored()
    assert not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077


@pytest.mark.parametrize(
    ("wall", "machine", "serves"),
    [(59, 59, True), (61, 61, False), (-5, 5, False), (5, -5, False), (5, 3600, False), (3600, 5, False)],
)
def test_it_serves_only_while_both_clocks_call_it_recent(wall, machine, serves):
    AnswerCache(None).keep("qos", "x", Clocks(time.time() - wall, time.monotonic() - machine))
    assert (recalled() == "x") == serves


@pytest.mark.parametrize("variable", ["SLURM_CONF", "SLURM_CONF_SERVER", "TZ"])
def test_each_way_to_a_cluster_has_its_own_answers(monkeypatch, variable):
    keep("here")
    keep("named", cluster="other")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv(variable, "other")
        assert recalled() is None
        keep("there")
        assert recalled() == "there"
    assert (recalled(), recalled("other")) == ("here", "named")


def test_another_machine_with_the_same_home_is_told_nothing(monkeypatch):
    keep()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "another-login", "", "", "")))
    assert recalled() is None


@pytest.mark.parametrize("changed", ["slurm.conf", "bin/scontrol"])
def test_a_new_configuration_or_release_ends_the_answers(monkeypatch, changed):
    monkeypatch.setenv("SLURM_CONF", os.path.abspath("slurm.conf"))
    Path(changed).write_text("one")
    keep()
    assert recalled()
    before = os.stat(changed).st_ctime_ns
    while os.stat(changed).st_ctime_ns == before:
        Path(changed).write_text("two")
    assert recalled() is None


def test_another_format_is_not_read(monkeypatch):
    keep()
    monkeypatch.setattr(answer_cache, "VERSION", answer_cache.VERSION + 1)
    assert recalled() is None


def test_a_file_that_is_cut_short_or_altered_never_gives_another_answer():
    keep()
    (file,) = stored()
    whole = file.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert recalled() in (None, "normal|")
    keep("mended")
    assert recalled() == "mended"


def test_a_home_that_cannot_be_written_costs_only_the_cache():
    Path.home().write_text("no folder")
    keep()
    assert recalled() is None


def test_a_reader_sees_one_whole_answer_while_others_write():
    texts = [str(digit) * 100_000 for digit in range(4)]

    def write_and_read(text):
        keep(text)
        return recalled()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, texts * 20)) <= set(texts)
    assert len(stored()) == 1


def test_old_files_are_swept():
    keep(cluster="gone")
    (old,) = stored()
    os.utime(old, (time.time() - 3600,) * 2)
    keep()
    assert len(stored()) == 1 and not old.exists()
