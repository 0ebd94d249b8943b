import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.jobs.retry import retry_with
from gputui.jobs.retry_options import logs_of_its_own
from gputui.jobs.rows import row_named, rows_of, tasks_of
from gputui.jobs.submission import PastSubmission, words_of, wrap_readings
from gputui.model.job import JobId, array_of
from gputui.model.job_record import JobRecord
from gputui.model.request import Request
from gputui.syntax.options import Dialect
from tests.support import request_of

WORDS = st.text("ab-=é.", min_size=1, max_size=5)


def task(job_id, state="FAILED", raw_id="7"):
    return JobRecord(JobId(job_id), raw_id, "a", state, nodes=() if state == "PENDING" else ("n1",))


@given(st.sets(st.integers(0, 40), min_size=1))
def test_an_array_is_repeated_with_just_these_tasks_and_its_throttle(numbers):
    written = array_of(numbers, "0-40%3")
    assert written.endswith("%3")
    assert JobId(f"7_[{written}]").tasks == numbers


def test_an_array_is_one_row_with_counts():
    records = [task("7_0", "COMPLETED", "8"), task("7_1", "FAILED", "9"), task("7_[2-9%2]", "PENDING")]
    (row,) = rows_of(records)
    assert row.counts == {"PENDING": 8, "FAILED": 1, "COMPLETED": 1}
    assert row_named(JobId("7_5"), records).state == "PENDING"
    assert row_named(JobId("7_10"), records) is None


@given(st.sets(st.integers(0, 30)), st.integers(1, 3))
def test_a_task_that_started_is_not_among_the_cancelled_rest(started, step):
    records = [task(f"7_{number}", "COMPLETED", "8") for number in started]
    (row,) = rows_of([*records, task(f"7_[3-40:{step}%2]", "CANCELLED")])
    never_ran = set(range(3, 41, step)) - started
    assert row.counts["CANCELLED"] == len(never_ran)
    written = array_of(tasks_of(job for job in row.records if job.state == "CANCELLED"))
    assert JobId(f"7_[{written}]").tasks == never_ran


@given(st.lists(st.text(st.characters(exclude_characters="\0"), max_size=6), max_size=4), WORDS)
def test_the_command_keeps_every_argument_and_its_folder(arguments, folder):
    again = retry_with(PastSubmission(f"/my {folder}", Request({}, ("job.sh", *arguments))), {"mem": "8G"})
    assert shlex.split(again.command) == ["cd", f"/my {folder}", "&&", "sbatch", "--mem=8G", "job.sh", *arguments]


def test_a_directive_is_emptied_and_what_held_only_last_time_is_dropped():
    typed = request_of("--begin=now+60 --dependency=afterok:3 job.sh")
    again = retry_with(PastSubmission("/w", typed, Request({"constraint": "v100"})), {"constraint": None})
    assert again.argv == ["sbatch", "--constraint=", "job.sh"]


@given(st.lists(WORDS, min_size=1, max_size=3).map(" ".join), st.lists(WORDS, max_size=3))
def test_a_known_name_keeps_its_blanks_in_the_line_that_slurm_recorded(name, arguments):
    words = [f"--job-name={name}", "job.sh", *arguments]
    assert words_of(" ".join(["sbatch", *words]), [name]) == words


def test_a_wrapped_command_may_end_before_an_option():
    readings = wrap_readings(["--wrap", "run", "--time=5"], Dialect())
    assert list(readings) == ["run --time=5", "run"]


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ("-o train.log -e logs.d/%x", {"output": "train-%j.log", "error": "logs.d/%x-%j"}),
        ("-o %x_%a.out --array=1-3", {"output": "%x_%a-%A.out"}),
        ("-o 100%%j.log", {"output": "100%%j-%j.log"}),
        ("-o 'a\\%j'", {"open-mode": "append"}),
        ("-o %4j/log -e %A.err", {}),
        ("-o /dev/null -e none", {}),
        ("", {}),
    ],
)
def test_a_log_whose_name_is_the_same_in_every_run_gets_the_id(options, changes):
    assert logs_of_its_own(request_of(options)) == changes
