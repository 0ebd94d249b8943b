import pytest

from gputui.forecast.site_factor import SiteFactor
from tests.forecast.queues import job


def queue(points):
    """Three owners with fair shares, each with short and long jobs of two sizes."""
    kinds = [
        (owner, share, hours, gpus)
        for owner, share in (("a", 0), ("b", 400), ("c", 1000))
        for hours in (1, 9)
        for gpus in (1, 4)
    ]
    return [
        job(gpus, hours, str(number), owner=owner, user_priority=share + points(owner, hours, gpus))
        for number, (owner, share, hours, gpus) in enumerate(kinds, 1)
    ]


def factor(jobs, owner="a", hours=1, gpus=1):
    return SiteFactor(jobs, 0, 1000).of(owner, job(gpus, hours).requests[0])


def test_fair_shares_alone_are_no_site_factor():
    assert factor(queue(lambda *_: 0), "c") == 0


@pytest.mark.parametrize(
    ("points", "others"),
    [
        (lambda owner, hours, gpus: 9000 * (owner == "a"), {"owner": "b"}),
        (lambda owner, hours, gpus: 9000 * (hours == 1), {"hours": 9}),
        (lambda owner, hours, gpus: 9000 * (gpus == 1), {"gpus": 4}),
    ],
    ids=["owner", "time limit", "size"],
)
def test_a_new_job_gets_the_points_of_the_jobs_that_share_the_telling_trait(points, others):
    assert (factor(queue(points)), factor(queue(points), **others)) == (pytest.approx(9000, abs=500), 0)


def test_points_may_be_taken_away():
    assert factor(queue(lambda owner, hours, gpus: -5000 * (hours == 1))) == pytest.approx(-5000, abs=500)


def test_one_job_that_staff_have_raised_tells_nothing():
    assert factor([*queue(lambda *_: 0), job(1, 3, "99", user_priority=10**6)], hours=3) == 0
