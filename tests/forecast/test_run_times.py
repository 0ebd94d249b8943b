import pytest

from gputui.forecast.run_times import (
    EDGES,
    OTHERS,
    PRIOR,
    AccountedJob,
    RunTimeDistribution,
    RunTimes,
    Tally,
    digest,
    is_session,
    merged,
    tallies_of,
)

SLICES = len(EDGES) - 1
# Half of the jobs end between 20% and 30% of their limit, and the others between 60% and 70%.
TWO_HUMPS = RunTimeDistribution({0.2: 0.5, 0.6: 1}.get(edge, 0) for edge in EDGES[:-1])


def counted(*jobs):
    """How many jobs entered and ended in each slice that any entered, by where the slice begins."""
    tally = tallies_of(jobs)[digest("ann")]
    return {edge: (round(entered, 6), ended) for edge, entered, ended in zip(EDGES, *tally) if entered or ended}


def test_a_job_counts_in_each_slice_up_to_the_one_that_it_ended_in():
    assert counted(AccountedJob("ann", 0.04, True)) == {0: (1, 0), 0.01: (1, 0), 0.03: (1, 1)}


def test_a_running_job_counts_for_as_far_as_it_has_come():
    assert counted(AccountedJob("ann", 0.015, False)) == {0: (1, 0), 0.01: (0.25, 0)}


def test_a_job_that_ran_out_of_time_ends_in_no_slice():
    assert counted(AccountedJob("ann", 1, True)) == dict.fromkeys(EDGES[:-1], (1, 0))


def test_what_a_job_ran_before_the_history_begins_does_not_count():
    assert counted(AccountedJob("ann", 0.55, True, seen_from=0.35)) == {0.4: (1, 0), 0.5: (1, 1)}
    assert counted(AccountedJob("ann", 0.38, True, seen_from=0.35)) == {}


def test_each_array_counts_as_one_job():
    tasks = [AccountedJob("ann", 0.02, True, "7")] * 4 + [AccountedJob("ann", 0.02, True, "8")] * 2
    assert counted(*tasks, *[AccountedJob("ann", 0.02, True)] * 3) == {0: (5, 0), 0.01: (5, 5)}


def test_the_tallies_hold_no_names():
    tallies = tallies_of([AccountedJob("ann", 0.5, True), *(AccountedJob("bob", 0.5, end) for end in (True, False))])
    assert set(tallies) == {digest("ann"), digest("bob")}


def test_tallies_are_added_slice_by_slice():
    assert merged([Tally((5, 3), (2, 1)), Tally((10, 6), (4, 0))]) == Tally((15, 9), (6, 1))


@pytest.mark.parametrize(
    ("luck", "used", "share"),
    [(0.25, 0, 0.25), (0.75, 0, 0.65), (0.5, 0.4, 0.65), (0, 0.22, 0.22), (0.2, 0.25, 0.28), (0, 0.995, 1)],
)
def test_a_run_time_is_a_quantile_of_the_jobs_that_came_as_far(luck, used, share):
    assert TWO_HUMPS.share(luck, used) == pytest.approx(share)


def test_the_mean_lies_between_two_equal_humps():
    assert TWO_HUMPS.mean == pytest.approx(0.45)


def test_without_a_history_the_documented_run_times_are_assumed():
    assumed = RunTimes({})
    assert (assumed.are_learned, round(assumed.site.mean, 2)) == (False, 0.38)
    assert assumed.of("ann").share(0.2) == pytest.approx(0.03)
    assert assumed.of("ann").share(0.89) < assumed.of("ann").share(0.91) == 1


def test_the_jobs_of_one_user_alone_speak_for_no_others():
    run_times = RunTimes(tallies_of([AccountedJob("ann", 0.85, True)] * 200))
    assert (run_times.are_learned, run_times.of("bob").mean) == (False, PRIOR.mean)
    assert run_times.of("ann").share(0.5) == pytest.approx(0.85, abs=0.02)


def test_a_snapshots_pooled_jobs_speak_for_the_site():
    (tally,) = tallies_of([AccountedJob("ann", 0.85, True)] * 200).values()
    run_times = RunTimes({OTHERS: tally})
    assert (run_times.are_learned, run_times.of("bob").share(0.5)) == (True, pytest.approx(0.85, abs=0.02))


def test_a_user_with_one_past_job_leans_on_the_site():
    run_times = RunTimes(tallies_of([AccountedJob("ann", 0.05, True), *[AccountedJob("bob", 0.85, True)] * 500]))
    assert 0.7 < run_times.of("ann").mean < run_times.site.mean


def test_a_user_whose_jobs_fail_at_once_is_taken_to_end_sooner_at_later_points_too():
    own = RunTimes(tallies_of([AccountedJob("ann", 0.005, True)] * 5)).of("ann")
    assert own.share(0.5, used=0.5) < PRIOR.share(0.5, used=0.5) - 0.02


def test_a_users_jobs_of_one_limit_and_size_are_judged_by_each_other():
    past = [
        AccountedJob("ann", share, True, time_limit=limit, nodes=1) for share, limit in ((0.15, 60), (0.85, 600))
    ] * 20
    run_times = RunTimes(tallies_of(past), past)
    assert [run_times.of_kind("ann", limit, 1).share(0.5) for limit in (60, 600)] == pytest.approx(
        [0.15, 0.85], abs=0.02
    )
    assert run_times.of_kind("ann", 60, 2) is run_times.of("ann")


def test_an_empty_tally_changes_no_belief():
    nothing = Tally((0,) * SLICES, (0,) * SLICES)
    assert RunTimes({OTHERS: nothing}).site.chances == pytest.approx(PRIOR.chances)


def test_shells_and_notebooks_are_told_by_their_names():
    sessions = ["bash", "zsh", "interactive", "gputui-keep", "my-Notebook", "JupyterLab"]
    assert list(filter(is_session, [*sessions, "bash-test", "train", ""])) == sessions
