import pytest

from gputui.jobs.gpu_use import concerns_of, has_lasted, use_lately, use_over
from gputui.model.usage import Device, Moment

BUSY, EMPTY, WAITING, UNKNOWN = (0.95, 20000), (0, 3), (0, 20000), (None, None)


def run(*stretches, cpus_busy=None):
    """Each stretch is its seconds, and the load and memory of each GPU. There is a moment every 2 s."""
    gpus = [gpus for seconds, *gpus in stretches for _ in range(seconds // 2)]
    return [
        Moment(
            2 * at, tuple(Device(str(n), "", "", used, 40960, load) for n, (load, used) in enumerate(own)), cpus_busy
        )
        for at, own in enumerate(gpus)
    ]


def marks(moments, cpus=8, age=None):
    age = moments[-1].at if age is None else age
    use = use_lately(moments, moments[-1].at)
    return [concern.mark for concern in concerns_of(use, cpus, age) if has_lasted(concern, use, age)]


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([(600, BUSY)], []),
        ([(90, EMPTY)], ["GPU idle"]),
        ([(90, EMPTY, EMPTY)], ["GPUs idle"]),
        ([(40, EMPTY)], []),  # it is starting
        ([(280, EMPTY), (4, BUSY)], []),
        ([(200, BUSY), (100, WAITING)], []),  # a checkpoint
        ([(100, BUSY), (180, WAITING)], ["GPU idle"]),
        ([(90, BUSY, EMPTY, EMPTY, EMPTY)], ["1 of 4 GPUs in use"]),
        ([(90, BUSY, EMPTY, UNKNOWN, UNKNOWN)], ["1 of 4 GPUs idle"]),
        ([(600, UNKNOWN)], []),
        ([(600, (None, 13))], []),  # a MIG slice
        ([(4, (0.9, 40000))], ["VRAM nearly full"]),
        ([(600, (0.9, 36900))], []),  # as vLLM leaves it
    ],
)
def test_what_a_running_job_is_marked_with(stretches, expected):
    assert marks(run(*stretches)) == expected


@pytest.mark.parametrize(
    ("load", "cpus_busy", "starved"), [(0.3, 3.9, True), (0.3, 1, False), (0.9, 4, False), (0.3, None, False)]
)
def test_a_gpu_is_starved_only_where_it_waits_and_the_cpus_are_full(load, cpus_busy, starved):
    assert marks(run((90, (load, 9000)), cpus_busy=cpus_busy), cpus=4) == ["GPU waits for CPUs"] * starved


def test_a_start_on_the_cpus_is_no_starved_loader():
    assert marks(run((200, EMPTY), (70, BUSY), cpus_busy=4), cpus=4) == []


def test_an_old_job_with_nothing_on_its_card_is_marked_sooner_than_one_that_may_only_pause():
    assert marks(run((12, EMPTY)), age=900) == ["GPU idle"]
    assert marks(run((12, WAITING)), age=900) == []


def test_the_advice_goes_by_whether_the_program_is_on_the_card():
    (empty,), (waiting,) = (concerns_of(use_over(run((90, gpu))), 8) for gpu in (EMPTY, WAITING))
    assert "never moved to the device" in empty.message
    assert "has 19G there, so it waits" in waiting.message


def test_the_time_between_two_looks_does_not_count_as_measured():
    moments = run((10, EMPTY))
    assert use_over([*moments, *(moment._replace(at=moment.at + 200) for moment in moments)]).seconds == 16


def test_once_the_tool_fails_what_it_said_before_marks_nothing():
    failed = Moment(100, (Device("0", ""),))
    assert marks(run((90, EMPTY))) and marks([*run((90, EMPTY)), failed]) == []
