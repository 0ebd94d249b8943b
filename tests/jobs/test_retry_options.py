"""The options that a retry puts on the command line, and those that it leaves to the user."""

import pytest

from gputui.jobs import retry_options
from gputui.jobs.next_request import NextRequest
from gputui.jobs.rows import rows_of
from gputui.jobs.submission import PastSubmission, ScriptEdit
from gputui.verdict.judge import judge
from tests.jobs.past_jobs import GIB, HAD, job_of, usage_of
from tests.support import IDLE, cluster_of, request_of

GPU = "-p gpu --gres=gpu:a100:1"
SOME_EDIT = ScriptEdit(is_certain=True)


def submission_of(script, line="", edit=None):
    return PastSubmission("/w", request_of(f"{line} job.sh"), request_of(script), edit=edit)


def changes(script, edits, had=HAD, *, moves=False, bad_nodes=(), **figures):
    """What is set anew for a script, where the next request is the accounting's with these edits."""
    cluster, usage = cluster_of(IDLE), usage_of(had, **figures)
    request = usage.request.edited(edits)
    wanted = NextRequest(request, judge(cluster, request), moves, bad_nodes)
    found = retry_options.changes_for(cluster, submission_of(script), usage, wanted)
    return {name: value for name, value in found.items() if value != request_of(script).get(name)}


def test_a_request_that_stays_the_same_adds_nothing():
    assert changes(HAD, {}) == changes(GPU, {}) == changes(f"{GPU} -c8 --mem-per-cpu=4G", {}) == {}


def test_cpus_are_cut_in_the_scripts_own_tasks_and_rounded_up():
    assert changes(f"{GPU} -n2 -c4 --mem=32G", {"cpus-per-task": "5"}) == {"cpus-per-task": "3"}


@pytest.mark.parametrize(("script", "cpus"), [(f"{GPU} --cpus-per-gpu=8", "2"), (f"{HAD} --exclusive", "2")])
def test_cpus_are_cut_only_where_the_script_counts_them(script, cpus):
    assert changes(script, {"cpus-per-task": cpus}) == {}


def test_cpus_are_raised_in_the_scripts_own_spelling():
    assert changes(HAD, {"cpus-per-task": "16"}) == {"cpus-per-task": "16"}
    assert changes(f"{GPU} --cpus-per-gpu=8 --mem=32G", {"cpus-per-task": "16"}) == {"cpus-per-gpu": "16"}


def test_memory_that_came_with_the_cpus_is_named_when_they_are_cut():
    assert changes(f"{GPU} -c8", {"cpus-per-task": "2"}) == {"cpus-per-task": "2", "mem": "32G"}


def test_memory_for_each_cpu_is_rounded_up():
    found = changes(f"{GPU} -c8 --mem-per-cpu=4G", {"cpus-per-task": "3", "mem": "10G"})
    assert found == {"cpus-per-task": "3", "mem-per-cpu": "3414M"}


def test_another_partition_is_told_the_time_and_memory_that_were_defaults():
    found = changes("-p gpu --gres=gpu:a100:1", {"partition": "whole"}, moves=True)
    assert found == {"partition": "whole", "time": "240", "mem": "32G"}


@pytest.mark.parametrize(("time", "lowered"), [("90", {"time-min": "90"}), ("120", {}), ("180", {})])
def test_the_least_time_is_lowered_only_to_stay_within_the_limit(time, lowered):
    assert changes(f"{HAD} --time-min=120", {"time": time}) == {"time": time, **lowered}


def test_a_node_that_the_script_excludes_already_is_not_excluded_again():
    assert changes(f"{HAD} -x rtx02,rtx01", {}, bad_nodes=("rtx01",)) == {}


def test_a_move_excludes_the_nodes_that_the_next_request_does():
    assert changes(f"{HAD} -x rtx01", {"exclude": "amp01"}, moves=True) == {"exclude": "amp01,rtx01"}


def test_a_scripts_own_node_is_replaced_only_when_the_job_has_to_leave_it():
    assert changes(f"{HAD} -w amp01", {"constraint": "80gb"}, moves=True) == {"constraint": "80gb", "nodelist": "amp02"}
    assert changes(f"{HAD} -w amp01", {}, bad_nodes=("rtx01",)) == {"exclude": "rtx01"}


def test_a_scripts_own_nodes_are_replaced_by_as_many():
    had = "-p gpu -N2 --gres=gpu:RTX2080:1 --mem=8G -t 60"
    found = changes(f"{had} -w rtx[01-02]", {"gres": "gpu:a100:1"}, had, moves=True, nodes=("rtx01", "rtx02"))
    assert found == {"gres": "gpu:a100:1", "nodelist": "amp[01-02]"}


@pytest.mark.parametrize(
    ("option", "instead"),
    [("account=vision", "physics"), ("qos=short", "normal"), ("reservation=course", None)],
)
def test_what_a_move_gives_up_is_replaced_by_the_default(option, instead):
    name, had = option.partition("=")[0], f"{HAD} --{option}"
    assert changes(had, {name: None}, had, moves=True) == {name: instead}
    assert changes(HAD, {name: None}, had, moves=True) == {}


def test_a_feature_of_the_batch_host_follows_the_move():
    found = changes(f"{HAD} --batch=40gb", {"constraint": "80gb"}, moves=True)
    assert found == {"constraint": "80gb", "batch": "80gb"}


def test_a_new_type_of_card_leaves_the_scripts_count_and_its_other_resources():
    script = "-p gpu -N2 --gpus=a100:2 --gres=tmp:5 --mem=32G -t 240"
    assert changes(script, {"gres": "gpu:t4:1"}, moves=True) == {"gpus": "t4:2"}


def test_a_singleton_stays_one():
    once = request_of("-d singleton")
    assert retry_options.without_dependency(once, once) == {}


def test_a_log_in_shared_memory_is_a_file_like_any_other():
    assert retry_options.logs_of_its_own(request_of("-o /dev/shm/a.log -e NONE")) == {"output": "/dev/shm/a-%j.log"}


# What the user has edited


def edited(script, line="", earlier=None, **figures):
    edit = ScriptEdit(True, earlier and request_of(earlier))
    return retry_options.edited_options(cluster_of(IDLE), submission_of(script, line, edit), usage_of(**figures))


def test_an_edit_covers_the_other_ways_to_ask_for_the_same():
    assert edited("--mem=9G -t 5 -p gpu", earlier="--mem=8G -t 5 -p gpu") == {"mem", "mem-per-cpu", "mem-per-gpu"}
    assert edited("-t 6", earlier="-t 5 --mem=8G") == {"time", "time-min"}


@pytest.mark.parametrize(
    ("script", "line", "option", "is_edited"),
    [
        ("--mem=32G", "", "mem", False),
        ("--mem=16G", "", "mem", True),
        ("--mem=16G", "--mem=32G", "mem", False),
        ("--mem=64G", "--mem=32G", "mem", True),
        ("--mem-per-cpu=4G", "", "mem", False),
        ("--mem-per-gpu=32G", "", "mem", False),
        ("-t 240", "", "time", False),
        ("-t 60", "", "time", True),
        ("-t 60", "-t 240", "time", False),
        ("-t 241", "-t 240", "time", True),
        ("-c8", "", "cpus-per-task", True),
        ("-c8", "-c8", "cpus-per-task", False),
        ("", "", "gres", False),
        ("--gres=gpu:a100:2", "", "gres", True),
        ("--gres=gpu:t4:1", "", "gres", True),
        ("--gres=gpu:t4:1", "--gres=gpu:a100:1", "gres", False),
        ("", "--gres=gpu:a100:1", "gres", False),
        ("--gres=gpu:t4:2", "--gres=gpu:a100:1", "gres", True),
        ("-C 80gb", "--gres=gpu:a100:1", "gres", True),
    ],
)
def test_without_the_earlier_script_an_edit_is_guessed_from_what_the_job_had(script, line, option, is_edited):
    assert (option in edited(f"{GPU} {script}", line)) == is_edited


def test_memory_for_each_node_is_no_edit_on_several():
    assert edited("-p gpu -N2 --gres=gpu:1 --mem=16G", nodes=("amp01", "amp02"), gpus=2) == set()


def test_an_edit_of_where_the_job_runs_leaves_all_of_that_to_the_user():
    assert retry_options.left_to_the_user({"mem"}) == {"mem"}
    theirs = retry_options.left_to_the_user({"qos", "mem"})
    assert {"mem", "gres", "gpus", "partition", "constraint", "nodelist", "account", "reservation"} < theirs
    assert "time" not in theirs


# What only the accounting shows


def unwritten(script, had, line="", edit=None, jobs=("7",), **figures):
    (row,) = rows_of(map(job_of, jobs))
    submission, usage = submission_of(script, line, edit), usage_of(had, **figures)
    return retry_options.unwritten_options(cluster_of(IDLE), row, submission, usage).options


@pytest.mark.parametrize(
    ("script", "had", "found"),
    [
        ("", "", {}),
        ("", "-J job.sh -A physics -q normal", {}),
        ("", "-J sweep", {"job-name": "sweep"}),
        ("-J sweep", "-J sweep", {}),
        ("", "-q short", {"qos": "short"}),
        ("", "-A vision", {}),  # which this user may not ask for
        ("", "-C 40gb", {"constraint": "40gb"}),
        ("--prefer=40gb", "-C 40gb", {}),
        ("-p win,gpu", "", {}),
        ("-t 60", "", {"time": "240"}),
        ("-t 300 --time-min=60", "", {}),
        ("--mem=16G", "", {"mem": "32G"}),
        ("--mem=64G", "", {}),
        ("--gres=gpu:t4:1", "", {"gres": "gpu:a100:1"}),
        ("", "--gres=gpu:A100:1", {}),
        ("--gres=gpu:1", "", {}),
        ("", "--gres=gpu:a100:2", {"gres": "gpu:a100:2"}),
        ("--exclusive", "--gres=gpu:a100:4", {}),
    ],
)
def test_what_the_job_had_and_its_script_does_not_ask_for(script, had, found):
    assert unwritten(f"{HAD} {script}", f"{HAD} {had}") == found


def test_neither_a_typed_option_nor_an_edited_script_is_overruled():
    assert unwritten(HAD, HAD, "-t 60 --gres=gpu:t4:1") == {}
    assert unwritten(f"{HAD} -t 60 --gres=gpu:t4:1", HAD, edit=SOME_EDIT) == {}


def test_an_edited_script_gets_only_a_partition_that_it_does_not_name():
    assert unwritten("--gres=gpu:a100:1", f"{HAD} -J sweep", edit=SOME_EDIT) == {"partition": "gpu"}


def test_the_default_partition_is_not_named():
    assert unwritten("-c8 --mem=32G -t 240", "-p cpu -c8 --mem=32G -t 240", nodes=("cpu01",), gpus=0) == {}


def test_memory_is_not_named_beside_that_for_each_cpu():
    assert unwritten(f"{GPU} -c8 --mem-per-cpu=1G -t 240", HAD) == {}


@pytest.mark.parametrize(("gib", "found"), [(439, {"mem": "439G"}), (440, {})])
def test_nine_tenths_of_a_nodes_memory_are_taken_to_have_come_with_the_node(gib, found):
    assert unwritten(HAD, f"{HAD} --mem={gib}G", memory=gib * GIB) == found  # amp01 has 488.3G


def test_an_array_that_nothing_asks_for_is_named_unless_some_of_it_is_unknown():
    tasks = ("7_1", "7_2", "7_5")
    assert unwritten(HAD, HAD, jobs=tasks) == {"array": "1-2,5"}
    assert unwritten(f"{HAD} -a 1-5", HAD, jobs=tasks) == {}
    assert unwritten(HAD, HAD, jobs=tasks, edit=SOME_EDIT) == unwritten(HAD, HAD, jobs=(*tasks, "7")) == {}
