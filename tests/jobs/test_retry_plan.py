"""Which tasks, logs and variables a retry takes along, and what it doubts."""

from dataclasses import replace

import pytest

from gputui.jobs.next_request import NextRequest
from gputui.jobs.retry import PastJob, for_the_builder, plan_retry, retry_with
from gputui.jobs.rows import EARLIER_TASKS_UNKNOWN, row_named
from gputui.jobs.submission import PastSubmission, ScriptEdit
from gputui.model.job import JobId
from gputui.model.job_record import JobStep
from gputui.verdict.result import Verdict
from tests.jobs.past_jobs import ENDED, HAD, STARTED, Disk, job_of, usage_of
from tests.support import IDLE, cluster_of, request_of

TASK = "run $SLURM_ARRAY_TASK_ID"
SWEEP = "run ${rates[$SLURM_ARRAY_TASK_ID]}"
ONE_FAILED = (job_of("7_0", "COMPLETED"), job_of("7_1"), job_of("7_2", "COMPLETED"))
CHANGED = "job.sh has changed since the job was submitted"


def past_of(script="run", directives="", line="job.sh", jobs=None, named="7", now=None, disk=None, **known):
    submission = PastSubmission("/w", request_of(line), request_of(f"{HAD} {directives}"), script, **known)
    return PastJob(row_named(JobId(named), jobs or [job_of()]), submission, now or {}, disk or Disk())


def planned(past, **edits):
    usage = usage_of()
    return plan_retry(cluster_of(IDLE), past, usage, NextRequest(usage.request.edited(edits), Verdict("starts")))


def edit_from(directives, of_commands=False):
    return ScriptEdit(True, request_of(f"{HAD} {directives}"), of_commands)


def test_a_requeued_job_is_not_submitted_beside_itself():
    assert planned(past_of(jobs=[job_of(state="PENDING", restarts=2)])) == "it was requeued, and waits for run 3"


def test_what_held_only_last_time_is_dropped_and_only_real_changes_are_told():
    typed = request_of("--deadline=now+1hour --hold --wait --parsable --quiet -t 5 -C v100 job.sh")
    again = retry_with(PastSubmission("/w", typed), {"time": "5", "mem": "8G", "constraint": None})
    assert (again.argv, again.changed_words) == (["sbatch", "--time=5", "--mem=8G", "job.sh"], ["--mem=8G"])


def test_the_request_of_a_retry_has_the_directives_but_not_one_that_was_emptied():
    submission = PastSubmission("/w", request_of("-t 5 job.sh"), request_of("-t 9 -p gpu -C v100"))
    assert retry_with(submission, {"constraint": None}).request == request_of("-t 5 -p gpu job.sh")


def test_an_edited_directive_beats_both_the_old_line_and_the_next_request():
    past = past_of(directives="--mem=50G", line="--mem=32G job.sh", edit=edit_from(""))
    again = planned(past, mem="64G", time="480")
    assert (again.argv, again.doubts) == (["sbatch", "--time=480", "job.sh"], (f"{CHANGED}; its --mem=50G stands",))


def test_several_edited_directives_are_named_together():
    again = planned(past_of(directives="--mem=50G -t 5", edit=edit_from("")))
    assert again.doubts == (f"{CHANGED}; its --mem=50G and --time=5 stand",)


@pytest.mark.parametrize(("later", "is_doubted"), [(1, False), (1.5, True)])
def test_a_shell_file_that_was_written_after_the_start_is_a_doubt(later, is_doubted):
    disk = Disk(written={"/w/env.sh": STARTED + later, "/w/job.sh": ENDED}, shell_files=("/w/env.sh", "/w/job.sh"))
    doubt = "env.sh, which the script reads, has changed since the job was submitted"
    assert planned(past_of(disk=disk)).doubts == (doubt,) * is_doubted


# An array's tasks


def test_only_tasks_that_failed_or_left_no_record_are_repeated():
    hidden = job_of("7_2", "COMPLETED", failed_step=JobStep("0", "FAILED", "1:0", True))
    jobs = (*ONE_FAILED[:2], hidden, job_of("7_3", "RUNNING"), job_of("7_4", "PENDING"))
    again = planned(past_of(TASK, "-a 0-6%2", jobs=jobs))
    assert (again.changes, again.doubts, again.notes) == ({"array": "1-2,5-6%2"}, (), ())


def test_a_task_that_was_named_is_repeated_although_it_went_well():
    assert planned(past_of(TASK, "-a 0-2", jobs=ONE_FAILED, named="7_2")).changes == {"array": "2"}


@pytest.mark.parametrize("state", ["COMPLETED", "FAILED"])
def test_an_array_whose_tasks_all_ended_alike_is_repeated_as_it_was(state):
    again = planned(past_of(TASK, "-a 0-1", jobs=[job_of("7_0", state), job_of("7_1", state)]))
    assert again.argv == ["sbatch", "job.sh"]


def test_an_array_that_is_going_well_is_not_repeated():
    jobs = [job_of("7_0", "COMPLETED"), job_of("7_1", "PENDING")]
    assert planned(past_of(TASK, "-a 0-1", jobs=jobs)) == "the array is still running, and no task has failed"


def test_tasks_that_neither_slurm_nor_the_script_names_cannot_be_repeated():
    jobs = [*ONE_FAILED, job_of("7", "CANCELLED", nodes=())]
    assert planned(past_of(TASK, jobs=jobs)) == "Slurm has not kept which of the array's tasks never started"
    assert planned(past_of(TASK, "-a 0-4", jobs=jobs)).changes == {"array": "1,3-4"}


def test_tasks_that_slurm_may_have_forgotten_are_not_taken_for_cancelled():
    past = past_of(TASK, "-a 0-9", jobs=ONE_FAILED)
    again = planned(replace(past, row=replace(past.row, may_lack_tasks=True)))
    assert (again.changes, again.doubts) == ({"array": "1"}, (EARLIER_TASKS_UNKNOWN,))


def test_a_job_that_counts_its_tasks_is_repeated_whole():
    again = planned(past_of(f"{TASK} $SLURM_ARRAY_TASK_COUNT", "-a 0-2", jobs=ONE_FAILED))
    assert (again.changes, "so --array=1 alone would give them other work" in again.doubts[0]) == ({}, True)


def test_a_program_that_is_out_of_sight_is_told_the_new_number_of_tasks():
    (note,) = planned(past_of("run", "-a 0-3", jobs=ONE_FAILED)).notes
    assert note.startswith("SLURM_ARRAY_TASK_COUNT will be 2:")


@pytest.mark.parametrize(
    ("script", "array", "edit", "is_whole"),
    [
        (TASK, "0-5", edit_from("-a 0-2"), True),
        (SWEEP, "0-2", edit_from("-a 0-2", of_commands=True), True),
        (TASK, "0-2", edit_from("-a 0-2", of_commands=True), False),
        (SWEEP, "0-2%1", edit_from("-a 0-2"), False),
        (TASK, "0-1", ScriptEdit(False), True),
        (SWEEP, "0-5", ScriptEdit(True), True),
        (SWEEP, "0-5", ScriptEdit(False), False),
        (SWEEP, "0-2", ScriptEdit(True), False),
        (TASK, "0-5", ScriptEdit(True), False),
    ],
)
def test_an_edit_that_may_have_renumbered_the_tasks_runs_the_whole_array(script, array, edit, is_whole):
    again = planned(past_of(script, f"-a {array}", jobs=ONE_FAILED, edit=edit))
    assert ("array" not in again.changes) == is_whole
    assert again.doubts[-1].endswith("--array=1 was left to do") == is_whole


def test_a_new_array_in_the_script_beats_the_tasks_that_the_line_had_picked():
    past = past_of(SWEEP, "-a 0-5", "-a 0-2 job.sh", ONE_FAILED, edit=edit_from("-a 0-5", of_commands=True))
    assert planned(past).argv == ["sbatch", "job.sh"]


def test_a_new_throttle_in_the_script_keeps_the_tasks_that_the_line_had_picked():
    past = past_of(TASK, "-a 0-5%2", "-a 1 job.sh", [job_of("7_1")], edit=edit_from("-a 0-5"))
    assert planned(past).argv == ["sbatch", "--array=1%2", "job.sh"]


@pytest.mark.parametrize(("written", "is_doubted"), [(ENDED - 5, False), (ENDED + 5, True)])
def test_a_list_of_work_that_was_written_after_the_end_is_a_doubt(written, is_doubted):
    past = past_of(f"{TASK} runs.txt", "-a 0-2", jobs=ONE_FAILED, disk=Disk(written={"/w/runs.txt": written}))
    doubt = "if the list in runs.txt has changed, a task's number now means other work"
    assert planned(past).doubts == (doubt,) * is_doubted


@pytest.mark.parametrize(
    ("dependency", "nodes", "is_doubted"),
    [("aftercorr:3", (), True), ("aftercorr:3", ("amp01",), False), ("afterok:3", (), False)],
)
def test_a_dependency_of_each_task_is_in_doubt_for_those_that_never_ran(dependency, nodes, is_doubted):
    jobs = [*ONE_FAILED, job_of("7_3", "CANCELLED", nodes=nodes)]
    doubts = planned(past_of(TASK, f"-a 0-3 -d {dependency}", jobs=jobs)).doubts
    assert [doubt.partition(",")[0] for doubt in doubts] == ["this drops --dependency=aftercorr:3"] * is_doubted


# Logs


def test_a_log_that_gets_a_new_name_is_noted():
    assert planned(past_of(directives="-o a.log")).notes[0].startswith("the new log has a name of its own")


def test_only_the_logs_of_the_repeated_tasks_are_copied():
    disk = Disk(written={f"/w/job.sh.{task}.log": ENDED for task in range(3)})
    script = "run >$SLURM_SUBMIT_DIR/$SLURM_JOB_NAME.$SLURM_ARRAY_TASK_ID.log"
    again = planned(past_of(script, "-a 0-2", jobs=ONE_FAILED, disk=disk))
    copy = "cp -p --backup=numbered -- job.sh.1.log job.sh.1-7.log"
    assert again.command == f"cd /w && {copy} && sbatch --array=1 job.sh"
    assert again.notes == ("the script writes its log afresh, so that is first copied to job.sh.1-7.log",)


def test_a_log_is_found_by_the_variables_that_the_job_had():
    disk = Disk(written={"/w/then.log": STARTED, "/w/now.log": ENDED})
    past = past_of("run >$NAME.log", disk=disk, variables={"NAME": "then"}, now={"NAME": "now"})
    assert planned(past).copies == (("then.log", "then-7.log"),)


def test_a_log_in_an_unknown_folder_is_not_looked_for():
    assert planned(past_of("run >$OUT/a.log", disk=Disk(written={"/w/other/a.log": ENDED}))).copies == ()


# Variables


def test_an_sbatch_variable_that_was_set_since_is_unset():
    then = {"SBATCH_QOS": "short", "SBATCH_ACCOUNT": "physics", "SBATCH_EXPORT": "ALL"}
    now = {"SBATCH_QOS": "short", "SBATCH_ACCOUNT": "vision", "SBATCH_PARTITION": "win", "OTHER": "1"}
    assert planned(past_of(variables=then, now=now)).variables == {"SBATCH_ACCOUNT": None, "SBATCH_PARTITION": None}


def test_a_librarys_variable_is_set_again_only_where_it_differs():
    then, now = {"WANDB_MODE": "offline", "OMP_NUM_THREADS": "4", "LR": None}, {"OMP_NUM_THREADS": "4"}
    assert planned(past_of(variables=then, now=now)).variables == {"WANDB_MODE": "offline"}


def test_a_secret_is_never_set_and_is_asked_for_only_if_it_is_gone():
    then = {"HF_TOKEN": "", "MY_SECRET": "", "API_KEY": None}
    again = planned(past_of(variables=then, now={"MY_SECRET": "x"}))
    assert (again.variables, again.doubts) == ({}, ("it had HF_TOKEN, which gputui does not store: set that again",))


@pytest.mark.parametrize(("export", "doubts"), [("NONE", 0), ("all,A=1", 1)])
def test_the_python_environment_matters_only_if_the_job_inherits_it(export, doubts):
    assert len(planned(past_of(directives=f"--export={export}", variables={"CONDA_PREFIX": "/a"})).doubts) == doubts


# In the builder


def test_from_another_folder_the_builder_gets_the_jobs_folder_and_the_scripts_whole_path():
    past = past_of(line="./job.sh one", jobs=[job_of(folder="/w/run")], disk=Disk(here="/home"))
    request, doubts = for_the_builder(past)
    assert (request.get("chdir"), request.program, doubts) == ("/w/run", ("/w/job.sh", "one"), ())


def test_a_script_that_works_from_where_it_is_submitted_is_left_out_elsewhere():
    past = past_of("cd $SLURM_SUBMIT_DIR", "-a 0-2 -o a.log -e b.log")
    assert for_the_builder(past).request.program == ("job.sh",)
    request, (doubt,) = for_the_builder(replace(past, files=Disk(here="/home")))
    assert (request, doubt.endswith("start gputui in /w for that")) == (request_of(HAD), True)


@pytest.mark.parametrize(
    ("directives", "value", "env"), [("", "1,2", "LR=1,2"), ("", None, "-u LR"), ("--export=LR", "1", "LR=1")]
)
def test_variables_that_export_cannot_pass_leave_the_program_out(directives, value, env):
    request, (doubt,) = for_the_builder(past_of(directives=directives, variables={"LR": value}, now={"LR": "9"}))
    assert (request.program, doubt.endswith(f"start gputui with `env {env}` for that")) == ((), True)


def test_an_sbatch_variable_does_not_keep_the_program_from_the_builder():
    past = past_of(variables={}, now={"SBATCH_QOS": "short"})
    assert for_the_builder(past) == (request_of(f"{HAD} job.sh"), ())


def test_the_builder_gets_an_edited_directive_and_a_new_name_for_the_log():
    past = past_of(directives="--mem=50G -o a.log", line="--mem=9G job.sh", edit=edit_from("-o a.log"))
    request, doubts = for_the_builder(past)
    assert (request.get("mem"), request.get("output")) == ("50G", "a-%j.log")
    assert doubts == (f"{CHANGED}; its --mem=50G stands",)
