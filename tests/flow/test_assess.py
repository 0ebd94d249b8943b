"""Loading a cluster, and assessing requests on it: what is fetched, asked and forecast, and when."""

from dataclasses import replace

import pytest

from gputui.flow.assess import SharedForecast, assess, assess_as_written, repaired, why_left_alone
from gputui.flow.build import build_request
from gputui.flow.inputs import Input, line_input, login_node_for
from gputui.flow.load import load, so_far
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.queries import QueryBatch
from gputui.syntax.source import CommandLine, read_line
from tests.support import BUSY, altered, request_of

STARTS, WAITS, NEVER = "-p cpu -t 5", "-p gpu --gres=gpu:a100:4 -t 600", "-p gpu --gres=gpu:99"


def assessed(reading, options):
    source = line_input(read_line(f"sbatch {options}")).read_for(reading)
    return assess_as_written(source, reading, login_node_for(reading), reading.site_check.asker())


def test_the_history_is_fetched_only_once_something_waits(slurm, fake, tmp_path):
    slurm()
    fake("sacct", "echo >>asked")
    reading = load(ClusterSource())
    assert assessed(reading, STARTS).wait.likely == 0 and assessed(reading, NEVER).wait is None
    running = next(job for job in reading.cluster.my_jobs if not job.pending)
    assert reading.wait_of_job(running).likely == 0 and not (tmp_path / "asked").exists()
    assert assessed(reading, WAITS).wait.likely > 0 and (tmp_path / "asked").exists()


def test_no_history_is_fetched_for_a_queue_that_is_hidden(slurm, fake, tmp_path):
    slurm("[[ $0 != *squeue ]] || exit 1")
    fake("sacct", "echo >>asked")
    assessment = assessed(load(ClusterSource()), WAITS)
    assert (assessment.verdict.outcome, assessment.wait, (tmp_path / "asked").exists()) == ("waits", None, False)


def test_a_refresh_keeps_the_steady_answers_and_what_the_site_has_said(slurm):
    slurm()
    first, batch = load(ClusterSource()), QueryBatch(None, ["nodes"])
    batch.wait()
    second = so_far(ClusterSource(), batch, first)
    assert second.site_check is first.site_check and second.cluster.config == first.cluster.config
    assert "jobs" in second.cluster.missing and "jobs" not in first.cluster.missing


def test_a_snapshot_without_nodes_is_a_bad_input(tmp_path):
    (tmp_path / "nodes.txt").write_text("nothing\n")
    with pytest.raises(InputError, match=r"nodes\.txt: the nodes could not be read"):
        load(ClusterSource("nodes.txt"))


def test_a_site_files_partitions_are_held_against_the_clusters_if_those_are_known(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text('version = 1\ndefault_partition = "nowhere"')
    monkeypatch.setattr("gputui.host.site_file.SYSTEM_FILE", "site.toml")
    assert "nowhere" in load(ClusterSource(str(BUSY))).site_problems[0]
    assert not load(ClusterSource(str(altered(tmp_path, partitions=None)))).site_problems


def test_without_slurm_nothing_is_known():
    source = line_input(read_line(f"sbatch {WAITS}")).read_for(None)
    assessment = assess(source, None, login_node_for(None))
    assert (assessment.verdict.outcome, assessment.wait, assessment.fixes) == ("unknown", None, ())


@pytest.mark.parametrize("options", ["-p gpu -G1 -t $TIME", "-p gpu -G1 --mem=lots", "-p gpu -G1 -w ./gone"])
def test_the_site_is_asked_only_about_a_whole_request(plugin, options):
    questions = plugin("refuse 'Not today'")
    reading = load(ClusterSource())
    assessed(reading, options)
    assert not questions()
    assert assessed(reading, "-p gpu -G1").verdict.is_refused_by_site and len(questions()) == 1


def test_a_refusal_at_the_launch_is_the_sites_answer_from_then_on(plugin):
    plugin("")
    reading, later = load(ClusterSource()), load(ClusterSource())

    def build(on):
        return build_request(on, login_node_for(on), UserChoices(request_of("-p gpu -G1"), as_written=True))

    build(reading).was_refused("sbatch: error: Not today\nallocation failure: Unspecified error", later)
    assert (build(reading).verdict.outcome, build(later).verdict.outcome) == ("starts", "never")


def test_many_requests_and_their_fixes_share_one_forecast(monkeypatch):
    reading, batches = load(ClusterSource(str(BUSY))), []
    waits_for, shared = reading.waits_for, SharedForecast(reading)
    monkeypatch.setattr(reading, "waits_for", lambda *given: batches.append(given) or waits_for(*given))
    starts, waits, never = (shared.joined_by(assessed(reading, options)) for options in (STARTS, WAITS, NEVER))
    unfixed = shared.joined_by(replace(assessed(reading, NEVER), fix_search="none"))
    assert (starts.wait.likely, never.wait, unfixed.fixes) == (0, None, ()) and waits.wait.likely > 0
    assert never.fixes and all(fix.wait for fix in never.fixes)
    assert all(fix.verdict.outcome == "starts" for fix in waits.fixes) and len(batches) == 1


def test_repairs_to_one_line_build_on_each_other():
    given = Input("job.sh", CommandLine("sbatch", []), "#!/bin/sh\r\n#SBATCH –-time=5 --mem 1G\r\nls\r\n".encode())
    assert repaired(given, None).data == b"#!/bin/sh\n#SBATCH --time=5 --mem 1G\nls\n"


def test_what_is_no_batch_script_is_not_repaired():
    given, line = Input("a.py", CommandLine("sbatch", []), b"import os\r\n"), Input("", CommandLine("sbatch", ["-G1"]))
    assert "no batch script" in why_left_alone(given) and repaired(given, None) == given
    assert why_left_alone(line) is None and repaired(line, None) == line


def test_a_saved_cluster_asks_slurm_nothing(fake, tmp_path):
    for command in ("sacct", "sacctmgr", "sbatch"):
        fake(command, "echo >>asked")
    reading = load(ClusterSource(str(BUSY)))
    assert assessed(reading, WAITS).wait and reading.dialect.release and not (tmp_path / "asked").exists()


def test_queries_that_are_under_way_are_not_started_again(slurm):
    calls = slurm()
    load(ClusterSource(), ClusterSource().ask())
    assert calls.read_text().count("show nodes") == 1


def test_the_sites_own_spelling_is_the_fix_for_what_it_refuses(plugin):
    questions = plugin("[[ $* == *--gres=* ]] && refuse 'Use --gpus, not --gres'")
    assessment = assessed(load(ClusterSource()), "-p gpu -t 5 --gres=gpu:1")
    assert len(questions()) == 1
    assert "gres" not in assessment.fixes[0].request and assessment.fixes[0].verdict.answer.accepts


def test_a_site_without_a_plugin_is_not_asked(slurm, fake, tmp_path):
    slurm()
    fake("sbatch", "echo >>asked")
    assert assessed(load(ClusterSource()), STARTS).verdict.answer is None and not (tmp_path / "asked").exists()


def test_a_fix_moves_only_to_a_card_that_suits():
    reading = load(ClusterSource(str(BUSY)))
    source = line_input(read_line("sbatch -p gpu --gres=gpu:nosuch:1")).read_for(reading)
    assessment = assess_as_written(source, reading, login_node_for(reading), None, lambda kind: kind.type == "t4")
    assert {fix.request.get("gres") for fix in assessment.fixes} == {"gpu:t4:1"}
