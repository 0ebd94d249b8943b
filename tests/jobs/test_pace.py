from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.jobs.pace import Pace, pace_in, too_slow


def drawn(name):
    return (Path(__file__).parent / f"bars/{name}.txt").read_bytes().decode()


@pytest.mark.parametrize(("name", "left"), [("plain", 5760), ("resumed", 2280), ("nested", 5400), ("epochs", 450)])
def test_tqdms_bars_give_the_time_that_is_really_left(name, left):
    assert pace_in(drawn(name)).left == pytest.approx(left, rel=0.03)


@pytest.mark.parametrize("name", ["done", "warming"])
def test_a_bar_that_has_ended_or_not_settled_foretells_nothing(name):
    assert pace_in(drawn(name)) is None


def test_a_slow_first_step_never_makes_a_fast_job_look_slow():
    text = drawn("compiling")
    paces = [pace_in(text[:at]) for at, letter in enumerate(text) if letter == "\r"]
    assert max(pace.left for pace in paces if pace) < 1.25 * 200 and paces[-1]


def test_short_epochs_count_at_every_drawing_once_one_is_done():
    text = drawn("short-epochs")
    ends = [at for at, letter in enumerate(text) if letter == "\r" and at > text.index("Epoch 2/")][3:]
    assert all(970 <= pace_in(text[:at]).left <= 1000 for at in ends)


def test_a_bar_that_the_program_has_left_behind_foretells_nothing():
    assert pace_in(drawn("plain") + "\nstopping early\n" + "scoring\n" * 2) is None
    assert pace_in(drawn("plain") + "\nTraceback\n" * 9, has_ended=True).left == pace_in(drawn("plain")).left
    assert pace_in(drawn("plain") + "\n" + drawn("done")) is None


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Epoch 2/4\n\r 300/1200 [======>.......] - ETA: 15:00 - loss: 0.5", 900 + 2 * 1200),
        ("Epoch 1/2\n\x1b[1m 30/120\x1b[0m \x1b[32m━━━\x1b[0m━━ \x1b[1m45s\x1b[0m 500ms/step - loss: 0.5", 45 + 60),
        ("Epoch: [3]  [ 200/1251]  eta: 0:10:05  lr: 0.001", 605),
        ("Iter(train) [  500/90000]  lr: 1.0e-04  eta: 1 day, 2:03:04  time: 1.0", 93784),
        ("Epoch 3:  45%|████▌     | 450/1000 [1:02:03<1:15:50,  0.12it/s, v_num=1]", 4550),
        ("2: train:   5%|▌ | 1.50k/30.0k [10:00<103:10:00, 2.5it/s]", 371400),
        ("Epoch 1/3: 100%|██| 50/50 [01:00<00:00,  1.2s/it]\n", 120),
    ],
)
def test_other_bars_and_loggers(text, left):
    assert pace_in(text).left == pytest.approx(left)


@pytest.mark.parametrize(
    "text",
    [
        "100it [01:00,  1.6it/s]",
        "0/100 [00:00<?, ?it/s]",
        "step 30/90 beta: 0:30",
        "1/2/3",
        "model.safetensors: 9%|█| 900M/9.90G [01:00<10:00, 15MB/s]",
    ],
)
def test_what_is_no_forecast_is_not_taken_for_one(text):
    assert pace_in(text) is None


def test_a_job_is_too_slow_only_by_a_margin_and_counts_from_the_bars_last_drawing():
    pace = Pace(left=7200, counted=600, run=600)
    assert too_slow(pace, 600, 7500) is None
    assert "needs about 1 h 50 min more, and has 40 min" in too_slow(pace, 1200, 3600).message


PIECES = ["Epoch ", "1", "30", "0", ".", "/", " [", "00:30", "<", ", ", "]", " ETA: ", "\r", "\n", "\x1b[A", "k", " ━ "]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_a_time_or_nothing(text):
    pace = pace_in(text)
    assert pace is None or (pace.left > 0 and pace.counted >= 0)
