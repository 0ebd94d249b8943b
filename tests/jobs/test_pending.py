"""`why` on queues that are written here. tests/live/test_queue.py runs its commands on Slurm."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.jobs import pending
from gputui.model.job import JobId
from tests.slurm.listings import jobs_txt
from tests.support import BUSY, IDLE, altered

JOB = {
    "UserName": "labuser",
    "State": "PENDING",
    "Partition": "gpu",
    "Account": "physics",
    "QOS": "normal",
    "Reason": "PartitionTimeLimit",
    "TimeLimit": "3-00:00:00",
    "tres-per-node": "gres:gpu:1",
}


@pytest.fixture
def why(gputui, tmp_path):
    def run(rows, *words):
        folder = altered(tmp_path, IDLE)
        (folder / "jobs.txt").write_text(jobs_txt([JOB | row for row in rows]))
        return gputui("why", "--from", folder, *words)

    return run


@pytest.mark.parametrize(
    ("row", "named", "target"),
    [
        ("12", "12", "12"),
        ("12_[1-2]", "12", "'12_[1-2]'"),
        ("12_[1-7:2%2]", "12", "'12_[1,3,5,7]'"),
        ("12_[1-7:2%2]", "12_5", "12_5"),
        ("12_[0-1,4,9,16,25,36,49,64,81,10", "12_81", "12_81"),
    ],
)
def test_a_command_names_only_the_tasks_that_it_is_about(why, row, named, target):
    update = why([{"JobArrayID": row}], "--json", named).json["fixes"][0]["command"]
    assert update.replace("'", "").split()[2] == "JobId=" + target.strip("'")
    held = {"JobArrayID": row, "Reason": "JobHeldUser", "TimeLimit": "5:00"}
    assert why([held], "--json", named).json["fixes"][0]["command"] == f"scontrol release {target}"


@pytest.mark.parametrize("row", ["12_[0-1,4,9,16,25,36,49,64,81,10", "12_[0-1,4,9,1...]", "12_[0-3999999:2]"])
def test_tasks_that_cannot_all_be_named_get_no_command(why, row):
    out = why([{"JobArrayID": row}]).out
    assert "No command is given" in out
    assert "scontrol" not in out


@pytest.mark.parametrize("row", ["12_[1-19:2]", "12_[0-1,4,9,16,25,36,49,64,81,10"])
def test_a_task_that_is_not_in_the_row_is_not_in_the_queue(why, row):
    assert why([{"JobArrayID": row}], "12_10").status == 2


@given(st.lists(st.integers(0, 999), min_size=1, unique=True).map(sorted), st.integers(4, 40))
def test_an_id_that_is_cut_anywhere_gains_no_task(numbers, width):
    whole = f"12_[{','.join(map(str, numbers))}]"
    assert {task for span in JobId(whole[:width]).task_list.ranges for task in span} <= set(numbers)
    assert JobId(whole[:width]).for_scontrol == (whole if len(whole) <= width else None)


@pytest.mark.parametrize(
    ("state", "reason", "commands"),
    [
        ("RESV_DEL_HOLD", "Reservation r1 was deleted", ["scontrol release 12"]),
        ("PENDING", "ReservationDeleted", ["scontrol release 12"]),
        ("REQUEUE_HOLD", "job requeued in held state", ["scontrol release 12"]),
        ("SPECIAL_EXIT", "job requeued in special exit state", ["scontrol release 12"]),
        ("PENDING", "Resources,JobHeldUser", ["scontrol release 12"]),
        ("PENDING", "Reservation r1 is invalid", []),
        ("PENDING", "launch failed requeued held", ["scontrol release 12"]),
        ("PENDING", "user env retrieval failed requeued held", ["scontrol release 12"]),
        ("PENDING", "launch failure limit exceeded requeued held", []),
        ("PENDING", "License request 'x' is no longer valid, holding job", []),
        ("PENDING", "BurstBufferOperation", []),
    ],
)
def test_waiting_does_not_end_a_hold(why, state, reason, commands):
    answer = why([{"JobArrayID": "12", "State": state, "Reason": reason, "TimeLimit": "5:00"}], "--json").json
    assert answer["summary"].startswith("Waiting alone will not help")
    assert [fix["command"] for fix in answer["fixes"]] == commands


def test_alike_jobs_are_judged_once_and_keep_their_own_names_and_commands(why, monkeypatch):
    judged, judge = [], pending.judge
    monkeypatch.setattr(pending, "judge", lambda *given: judged.append(given) or judge(*given))
    answers = why([{"JobArrayID": str(number), "Name": f"run{number}"} for number in range(1, 21)], "--json").all
    assert len(judged) == 1 + 3  # the first three get a forecast of their fixes, from their own place
    assert "--job-name=run20" in answers[-1]["fixes"][0]["options"]
    assert answers[-1]["fixes"][0]["command"].startswith("scontrol update JobId=20 ")


def test_a_job_that_has_to_be_submitted_again_names_those_that_depend_on_it(why):
    first = {"JobArrayID": "12", "Reason": "BadConstraints", "TimeLimit": "5:00", "tres-per-node": "gres:gpu:t4:3"}
    second = {"JobArrayID": "13", "Reason": "Dependency", "TimeLimit": "5:00", "Dependency": "afterok:12(unfulfilled)"}
    assert "Then give the new id to what depends on it: job 13." in why([first, second], "12").out


@pytest.mark.parametrize("reason", ["ReqNodeNotAvail, May be reserved for other job", "BeginTime"])
def test_a_drained_node_is_no_reservation_and_no_short_wait(gputui, tmp_path, reason):
    folder = altered(tmp_path, BUSY)
    row = {"JobArrayID": "12", "Reason": reason, "Partition": "win", "TimeLimit": "5:00", "ReqNodes": "wina"}
    (folder / "jobs.txt").write_text(jobs_txt([JOB | row | {"StartTime": "2037-01-01T00:00:00"}]))
    summary = gputui("why", "--json", "--from", folder).json["summary"]
    assert summary.startswith("Waiting may help") and "wina is out of service" in summary
    assert "reservation" not in summary and "own plan" not in summary


SHORT = {"JobArrayID": "12", "TimeLimit": "5:00"}
PLANNED = {"SchedNodes": "amp01", "StartTime": "2037-01-01T00:00:00"}
TOO_MANY_GPUS = {"tres-per-node": "gres:gpu:99"}


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        ({"Reason": "NewInSomeRelease"}, "unknown"),
        ({"Reason": "BadConstraints"}, "never"),
        ({"Reason": "Priority"} | TOO_MANY_GPUS, "never"),
        ({"Reason": "Priority"} | TOO_MANY_GPUS | PLANNED, "waits"),
        ({"Reason": "BeginTime"} | TOO_MANY_GPUS, "never"),
        ({"Reason": "BeginTime"} | TOO_MANY_GPUS | PLANNED, "waits"),
    ],
)
def test_the_numbers_decide_unless_slurm_has_planned_the_job(why, row, verdict):
    assert why([SHORT | row], "--json").json["verdict"] == verdict


def test_a_held_job_has_no_wait_and_its_fixes_need_a_release(why):
    answer = why([SHORT | {"Reason": "JobHeldUser"}], "--json").json
    assert (answer["wait"], answer["fixes"][0]["wait"]["likely"]) == (None, 0)
    too_long = why([{"JobArrayID": "12", "Reason": "JobHeldUser"}], "--json").json
    assert "once it is released" in too_long["fixes"][0]["summary"]


@pytest.mark.parametrize(("joint", "word"), [(",", "and"), ("?", "or")])
def test_a_dependency_is_told_with_all_that_it_awaits(why, joint, word):
    awaited = [SHORT | {"JobArrayID": number, "Reason": "Priority"} for number in ("10", "11")]
    dependency = f"afterok:10(unfulfilled){joint}after:11+5(unfulfilled)"
    told = why([*awaited, SHORT | {"Reason": "Dependency", "Dependency": dependency}], "--json", "12").json["summary"]
    assert f"it may start once job 10 succeeds {word} 5 min after job 11 starts" in told


def test_nodes_that_are_not_available_are_told_to_be_reserved(gputui, tmp_path):
    folder = altered(tmp_path, IDLE)
    (folder / "reservations.txt").write_text(
        "ReservationName=course StartTime=2020-01-01T00:00:00 EndTime=2037-01-01T00:00:00 Nodes=amp01 Users=root"
        " State=ACTIVE\n"
    )
    (folder / "jobs.txt").write_text(jobs_txt([JOB | SHORT | {"Reason": "ReqNodeNotAvail", "ReqNodes": "amp01"}]))
    answer = gputui("why", "--json", "--from", folder).json
    assert "a reservation is in the way (ReqNodeNotAvail)" in answer["summary"]
    assert [finding["code"] for finding in answer["findings"]] == ["reserved"]


@pytest.mark.parametrize(
    ("kind", "event"), [("afternotok", "fails"), ("afterany", "ends"), ("aftercorr", "succeeds"), ("after", "starts")]
)
def test_each_kind_of_dependency_is_told_by_the_event_that_it_awaits(why, kind, event):
    rows = [SHORT | {"JobArrayID": "10", "Reason": "Priority"}]
    rows.append(SHORT | {"Reason": "Dependency", "Dependency": f"{kind}:10(unfulfilled)"})
    assert f"it may start once job 10 {event}" in why(rows, "--json", "12").json["summary"]


@pytest.mark.parametrize(("gpus", "code"), [("1", "held"), ("99", "too-many-gpus")])
def test_a_job_behind_a_held_one_is_told_so_unless_it_could_not_start_anyway(why, gpus, code):
    behind = {"Reason": "Dependency", "Dependency": "afterok:10(unfulfilled)", "tres-per-node": f"gres:gpu:{gpus}"}
    answer = why([SHORT | {"JobArrayID": "10", "Reason": "JobHeldUser"}, SHORT | behind], "--json", "12").json
    assert ([finding["code"] for finding in answer["findings"]], answer["wait"]) == ([code], None)
    assert ("it comes after job 10, which is held" in answer["summary"]) == (code == "held")
