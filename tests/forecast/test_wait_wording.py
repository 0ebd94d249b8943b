import pytest

from gputui.forecast.wait import NO_WAIT, Basis, Wait, rough

MINUTE, HOUR = 60, 3600
LIKE = "jobs like it waited 2 to 9 h this week"


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (1, "10 s"),
        (27, "30 s"),
        (54, "50 s"),
        (55, "1 min"),
        (100, "2 min"),
        (14 * MINUTE, "14 min"),
        (16 * MINUTE, "15 min"),
        (23 * MINUTE, "25 min"),
        (55 * MINUTE, "55 min"),
        (58 * MINUTE, "1 h"),
        (66 * MINUTE, "1 h"),
        (70 * MINUTE, "70 min"),
        (91 * MINUTE, "90 min"),
        (95 * MINUTE, "2 h"),
        (39 * HOUR, "39 h"),
        (40 * HOUR, "2 days"),
        (240 * HOUR, "10 days"),
    ],
)
def test_a_longer_wait_is_worded_more_coarsely(seconds, words):
    assert rough(seconds) == words


@pytest.mark.parametrize(
    ("wait", "brief", "about"),
    [
        (NO_WAIT, "now", "now"),
        (Wait(3 * HOUR, HOUR, 9 * HOUR), "~3 h", "about 3 h (1 to 9 h)"),
        (Wait(HOUR, 20 * MINUTE, 4 * HOUR), "~1 h", "about 1 h (20 min to 4 h)"),
        (Wait(3 * HOUR, 3 * HOUR - 99, 3 * HOUR + 99), "~3 h", "about 3 h"),
        (Wait(3 * HOUR, 20 * MINUTE, 30 * HOUR, is_hard_to_tell=True), "~3 h?", "hard to tell (20 min to 30 h)"),
        (Wait(0, 0, 30), "~10 s", "about 10 s (10 to 30 s)"),
    ],
)
def test_a_range_names_a_unit_once_and_is_left_out_where_its_ends_read_alike(wait, brief, about):
    assert (wait.brief, wait.about) == (brief, about)


@pytest.mark.parametrize(
    ("basis", "ahead"),
    [
        (Basis(0), "no earlier job wants its nodes"),
        (Basis(1), "1 job ahead"),
        (Basis(7, is_sampled=True), "7 jobs ahead, going by a sample of this large cluster"),
        (Basis(7, whole_queue=False), "7 jobs ahead in Slurm's plan, which is all that this snapshot has of the queue"),
    ],
)
def test_the_basis_tells_the_jobs_ahead_and_how_much_of_the_queue_was_seen(basis, ahead):
    assert str(basis) == ahead
    assert str(basis._replace(like_jobs=LIKE)) == f"{ahead}; {LIKE}"


def test_the_basis_admits_to_having_no_history():
    assert str(Basis(2, has_history=False)) == "2 jobs ahead; with no history to go by, run times are assumed"


def test_the_basis_gives_both_sides_of_a_dispute():
    assert str(Basis(2, like_jobs=LIKE, by_the_queue=20 * MINUTE)) == f"2 jobs ahead, so 20 min; but {LIKE}"


def test_json_has_the_seconds_and_the_basis_in_words():
    seconds = {"likely": 20, "low": 10, "high": 30}
    assert Wait(20, 10, 30, Basis(2)).as_json() == seconds | {"basis": "2 jobs ahead", "hard_to_tell": False}
    assert NO_WAIT.as_json()["basis"] == "there is room for it now"
