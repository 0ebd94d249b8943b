import gzip
import os
import random
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.flow.job_logs import death_in_log
from gputui.host.logs import MIB, LogTail, as_on_disk, read_excerpt
from gputui.jobs.logs.lines import as_shown
from gputui.model.errors import InputError

LOG = Path("job.log")
OOM = b"torch.OutOfMemoryError: CUDA out of memory.\n"
PIECES = ["\x1b[31m", "\x1b]0;title\a", "\x1b[2J", "\x1b", "\x9b", "\r", "\b", "\0", "\u202e", "é", "漢", "a", " ", "["]


def append(data):
    with LOG.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]0;title\atext", "text"),
        (" 10%|#\r 20%|##\r", " 20%|##"),
        ("1/9\b\b\b\b\b\b2/9", "2/9"),
        ("from Windows\r", "from Windows"),
    ],
)
def test_a_line_is_shown_as_a_terminal_would_be_left(written, shown):
    assert as_shown(written) == shown


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_nothing_that_is_shown_can_drive_a_terminal(text):
    assert as_shown(text).isprintable()


@given(st.lists(st.sampled_from([*PIECES, "\n"])).map("".join), st.integers(1, 9))
def test_the_lines_are_the_same_however_the_writes_are_cut(text, size):
    data, tail, lines = f"{text}\n".encode(), LogTail(str(LOG), lines=None), []
    LOG.write_bytes(b"")
    for start in range(0, len(data), size):
        append(data[start : start + size])
        lines += tail.read().lines
    assert lines == [as_shown(line) for line in text.split("\n")]


def test_a_log_may_appear_late_and_be_written_afresh():
    tail = LogTail(str(LOG))
    assert (tail.read().lines, tail.exists) == ([], False)
    append(b"first\n 5%\r 6%")
    assert tail.read() == (["first"], " 6%", False, 0)
    LOG.write_bytes(b"a second run, and a longer one\n")
    assert tail.read() == (["a second run, and a longer one"], "", True, 0)


def followed(data, size, **limits):
    tail, lines, skipped = LogTail(str(LOG), lines=None, **limits), [], 0
    LOG.write_bytes(b"")
    for start in range(0, len(data), size):
        append(data[start : start + size])
        update = tail.read()
        lines, skipped = lines + update.lines, skipped + update.skipped
    return lines, skipped


@pytest.mark.parametrize("size", [8192, 10**6])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_long_line_comes_whole(size, end):
    line = str(list(range(9000)))
    assert followed(f"{line}{end}".encode(), size) == ([line], 0)


@given(st.lists(st.integers(0, 60), max_size=9), st.integers(1, 50))
def test_every_byte_is_shown_or_counted_as_skipped(lengths, size):
    data = b"".join(b"x" * length + b"\n" for length in lengths)
    lines, skipped = followed(data, size, most_bytes=20)
    assert sum(len(line) + 1 for line in lines) + skipped == len(data)


def test_old_drawings_of_a_bar_are_no_loss():
    bar = "".join(f"\r{done}/90000" for done in range(90001))
    assert followed(f"{bar}\n".encode(), 50000) == (["90000/90000"], 0)


def test_a_log_shows_although_nfs_remembers_it_as_missing(monkeypatch):
    path = os.path.abspath("logs/job.log")
    remembered, exists, open_ = {path, os.path.dirname(path)}, os.path.exists, os.open

    def revalidating(folder, flags):
        remembered.difference_update([name for name in remembered if os.path.dirname(name) == folder])
        return open_(folder, flags)

    os.mkdir("logs")
    Path(path).write_text("first\n")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", lambda name: name not in remembered and exists(name))
        patch.setattr(os, "open", revalidating)
        assert LogTail(path).read().lines == ["first"]


@pytest.mark.parametrize(("name", "garbled"), [(b"caf\xe9", "caf\ufffd"), ("é漢😀".encode(), "é??"), (b"a?", "a?")])
def test_a_garbled_folder_is_found(name, garbled):
    for folder in (name, b"cafe"):
        os.mkdir(folder)
    assert as_on_disk(os.path.abspath(f"{garbled}/a.out")) == os.path.abspath(f"{os.fsdecode(name)}/a.out")


def test_of_two_folders_that_fit_neither_is_taken():
    for folder in (b"caf\xe9", b"caf\xe8"):
        os.mkdir(folder)
    assert as_on_disk(os.path.abspath("caf\ufffd/a.out")).endswith("caf\ufffd/a.out")


def test_ten_gigabytes_take_little_memory():
    with LOG.open("wb") as file:
        file.seek(10 * 1024 * MIB)
        file.write(b"\n" + OOM)
    tracemalloc.start()
    update, diagnosis = LogTail(str(LOG)).read(), death_in_log(str(LOG)).diagnosis
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert update.lines == [OOM.decode().strip()]
    assert diagnosis.cause == "gpu-out-of-memory"
    assert peak < 200 * MIB


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(16, 200))
def test_a_line_of_an_excerpt_keeps_its_number_in_the_file(lengths, size):
    LOG.write_text("".join(f"<{number}>{'x' * length}\n" for number, length in enumerate(lengths, 1)))
    excerpt = read_excerpt(str(LOG), size)
    for number, line in enumerate(excerpt.lines(), 1):
        assert not line.startswith("<") or line.startswith(f"<{excerpt.true_number(number)}>")


@pytest.mark.parametrize(
    ("data", "why"), [(gzip.compress(OOM, mtime=0), "compressed"), ("a".encode("utf-16"), "UTF-16")]
)
def test_a_log_that_is_no_plain_text_is_refused(data, why):
    LOG.write_bytes(data)
    with pytest.raises(InputError, match=why):
        read_excerpt(str(LOG), MIB)


NOISE = random.Random(1).randbytes(20000)


@pytest.mark.parametrize(
    "data", [NOISE, b"\0" * 999, b"\x7fELF\2\1\1\0\0\n" + OOM + NOISE, OOM.decode().encode("utf-16-le")]
)
def test_binary_data_is_no_log(gputui, data):
    LOG.write_bytes(data)
    ran = gputui("review", "--log", LOG)
    assert (ran.status, "not a log" in ran.err) == (2, True)


@pytest.mark.parametrize("data", [b"\0" * 10**6 + OOM, OOM + b"\0" * 999, NOISE + b"\n" + OOM, b"\0\1" + OOM * 3])
def test_a_log_with_stray_bytes_is_read(gputui, data):
    LOG.write_bytes(data)
    assert gputui("review", "--json", "--log", LOG).json["cause"] == "gpu-out-of-memory"


def test_review_of_a_log_needs_no_slurm(gputui):
    LOG.write_bytes(b"epoch 1\n\xff\n" + OOM)
    ran = gputui("review", "--json", "--log", LOG)
    assert (ran.status, ran.json["cause"], ran.json["command"]) == (1, "gpu-out-of-memory", None)
    assert ran.json["evidence"] == {"line": 3, "text": OOM.decode().strip()}
