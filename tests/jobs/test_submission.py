"""How a job's words, folder and script are worked out from Slurm's line or from gputui's own record."""

import pytest

from gputui.jobs.submission import ScriptEdit, SubmissionReader, hash_of, words_of, wrap_readings
from gputui.model.job_record import SubmittedJob
from gputui.syntax.options import Dialect
from tests.jobs.past_jobs import SUBMITTED, Disk, job_of
from tests.support import request_of

SCRIPT = "#!/bin/bash\n#SBATCH -t 5\nrun\n"


def read(line, scripts=None, *, stored="", record=None, written=0, moved=0, is_garbled=False, **fields):
    disk = Disk(scripts or {"/w/job.sh": SCRIPT}, {"/w/job.sh": written}, {"/w/job.sh": moved})
    job = job_of(submit_line=f"sbatch {line}", **fields)
    return SubmissionReader(job, Dialect(), disk, lambda: stored, "/here", is_garbled).read(record)


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("#!/bin/bash\n\n  # why\nrun\n", True),
        ("#!/bin/zsh\n#SBATCH -t 5\nrun\n", False),
        (f"{SCRIPT}\tmore\n", False),
    ],
)
def test_only_the_interpreter_and_the_commands_make_another_script(other, is_same):
    assert (hash_of(other.encode()) == hash_of(SCRIPT.encode())) == is_same


@pytest.mark.parametrize(
    ("then", "minutes", "of_commands"),
    [(f"{SCRIPT}# why\n", "5", None), (SCRIPT.replace("5", "9"), "9", False), (f"{SCRIPT}more\n", "5", True)],
)
def test_our_record_or_slurms_copy_tells_what_was_edited(then, minutes, of_commands):
    known = {"script_hash": hash_of(then.encode()), "directives": {"time": minutes}}
    record = SubmittedJob("lab", "7", SUBMITTED, ("sbatch", "job.sh"), "/w", **known)
    edit = None if of_commands is None else ScriptEdit(True, request_of(f"-t {minutes}"), of_commands)
    assert read("job.sh", record=record).edit == edit
    assert read("job.sh", stored=then, written=SUBMITTED).edit == edit


@pytest.mark.parametrize(
    ("written", "moved", "edit"),
    [(0.9, 0.9, None), (1, 1, ScriptEdit(True)), (0.9, 1, ScriptEdit(False))],
)
def test_a_script_from_the_second_of_its_submission_is_not_edited(written, moved, edit):
    assert read("job.sh", written=SUBMITTED + written, moved=SUBMITTED + moved).edit == edit


def test_our_record_beats_slurms_line_and_its_variables_beat_the_script():
    variables = {"SBATCH_TIMELIMIT": "7", "SBATCH_QOS": None}
    record = SubmittedJob("lab", "7", SUBMITTED, ("sbatch", "job.sh", "a b"), "/w", variables=variables)
    found = read("job.sh a b", record=record, folder="/elsewhere")
    assert (found.folder, found.request, found.doubts) == ("/w", request_of(["-t7", "job.sh", "a b"]), ())
    assert found.variables == variables


@pytest.mark.parametrize(
    ("stored", "wrap", "doubts"), [("run", "run", 0), ("", "run -t 5", 1), ("go run", "run -t 5", 1)]
)
def test_slurms_copy_tells_where_a_wrapped_command_ended(stored, wrap, doubts):
    found = read("--wrap run -t 5", stored=f"#!/bin/sh\n\n{stored}\n")
    assert (found.script, len(found.doubts)) == (wrap, doubts)


def test_a_question_mark_is_no_doubt_where_slurms_copy_has_it_too():
    assert read("--wrap ls a?", stored="#!/bin/sh\nls a?\n", is_garbled=True).doubts == ()
    (doubt,) = read("--wrap ls a?", stored="#!/bin/sh\nls aé\n", is_garbled=True).doubts
    assert doubt.startswith("a ? may stand for a character")


def test_wrap_after_the_script_is_one_of_its_arguments():
    assert wrap_readings(["job.sh", "--wrap", "run"], Dialect()) == {}


def test_a_wrapped_command_does_not_end_before_what_is_no_option_of_sbatch():
    assert wrap_readings(["-t5", "--wrap=run", "--lr", "1"], Dialect()) == {"run --lr 1": ["-t5", "--wrap=run --lr 1"]}


def test_a_path_within_the_jobs_folder_keeps_its_blanks():
    found = read("-o my runs/%j.out job.sh", {"/w/my runs/job.sh": SCRIPT}, folder="/w/my runs")
    assert (found.typed, found.doubts) == (request_of(["-o", "my runs/%j.out", "job.sh"]), ())


def test_the_longest_known_value_counts_and_only_after_an_option():
    assert words_of("sbatch -J a b c job.sh a b", ["a b", "a b c"]) == ["-J", "a b c", "job.sh", "a", "b"]


@pytest.mark.parametrize("folder", ["/w", "/here"])
def test_a_script_that_changes_folder_is_looked_for_above_and_here_and_held_against_slurms_copy(folder):
    script = SCRIPT.replace("-t 5", "-D /w/run")
    found = read("job.sh", {f"{folder}/job.sh": script}, stored=script, folder="/w/run")
    assert (found.folder, found.unknown, found.doubts) == (folder, "", ())
    assert "where job.sh lies is unknown" in read("job.sh", {f"{folder}/job.sh": script}, folder="/w/run").unknown


@pytest.mark.parametrize(("program", "folder"), [("/code/job.sh", "/code"), ("--wrap=run", "/w")])
def test_the_folder_that_two_dots_left_is_a_guess(program, folder):
    found = read(f"-D ../w {program}", {"/code/job.sh": SCRIPT})
    assert (found.folder, found.typed.get("chdir")) == (folder, "/w")
    assert found.doubts[0].endswith(f"$SLURM_SUBMIT_DIR will be {folder}")


def test_a_script_that_is_gone_is_known_by_the_jobs_name():
    assert read("-p gpu bin/gone one", name="gone").unknown == "there is no script bin/gone in /w now"
    assert read("gone one").unknown == "there is no script gone in /w now"
    assert read("-D run /bin/gone").unknown == "there is no script /bin/gone in /w now"
