from datetime import datetime

import pytest

from gputui.jobs.since import read_since
from gputui.model.errors import InputError

NOW = datetime(2027, 1, 4, 12, 30)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("3d", "2027-01-01 12:30"),
        ("12h", "2027-01-04 00:30"),
        ("2 weeks ago", "2026-12-21 12:30"),
        ("90", "2027-01-04 11:00"),
        ("2:00:00", "2027-01-04 10:30"),
        ("1-12", "2027-01-03 00:30"),
        ("now-3days", "2027-01-01 12:30"),
        ("09:00", "2027-01-04 09:00"),
        ("18:00", "2027-01-03 18:00"),
        ("today", "2027-01-04 00:00"),
        ("yesterday", "2027-01-03 00:00"),
        ("Yesterday 18:00", "2027-01-03 18:00"),
        ("2026-12-24", "2026-12-24 00:00"),
        ("2026-12-24T08:15", "2026-12-24 08:15"),
        ("12/24", "2026-12-24 00:00"),
        ("01/02", "2027-01-02 00:00"),
        ("01/04", "2027-01-04 00:00"),
    ],
)
def test_a_length_counts_back_and_a_moment_is_the_last_such(text, moment):
    assert read_since(text, NOW) == datetime.fromisoformat(moment).timestamp()


@pytest.mark.parametrize("text", ["tomorrow", "now+1hour", "2027-01-05", "today 18:00"])
def test_the_future_is_refused(text):
    with pytest.raises(InputError, match="lies in the future"):
        read_since(text, NOW)


@pytest.mark.parametrize("text", ["0", "3x", "-3d", "soon", " ", "2027-13-01"])
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(InputError, match="such as 12h, 3d or 2w, nor a date such as 2027-01-04"):
        read_since(text, NOW)
