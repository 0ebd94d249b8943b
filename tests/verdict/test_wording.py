"""What a verdict says, and what it admits that it cannot know."""

import pytest

from gputui.slurm.queries import ALL, OPTIONAL
from tests.support import BUSY, IDLE, altered, codes


@pytest.fixture
def check(gputui):
    return lambda options, snapshot=BUSY: gputui("check", "--json", "--from", snapshot, *options.split()).json


@pytest.mark.parametrize(
    ("options", "verdict", "words"),
    [
        ("-p gpu --gres=gpu:RTX2080:4 --mem=410G", "never", "410G is 419,840 MiB; rtx[01-02] have 410,234"),
        ("--gres=gpu:1", "never", "the default partition cpu has no GPUs"),
        ("-p win --gres=gpu:2", "waits", "you hold 1 GPU, this adds 2 GPUs, and the QOS twogpus allows 2"),
        ("-p win --gres=gpu:3", "never", "allows 2 GPUs for you, and this takes 3 GPUs"),
        ("-p win --gres=gpu:1 -C v100", "waits", "wina is out of service"),
        ("-p gpu --gres=gpu:t4:1", "waits", "Waits:"),
        ("-p gpu --gres=gpu:RTX2080:4 -t 1-0", "waits", "the reservation maint takes that in"),
        ("-p gpu --gres=gpu:a100:2 -C 80gb -t 12:00:00", "waits", "the queued job"),
        ("-p gpu --gres=gpu:a100:2 -C 80gb -t 2:00:00", "starts", "on amp02"),
        ("-p gpu --gres=gpu:1 --hold", "waits", "scontrol release"),
        ("-p gpu --gres=gpu:1 -d afterok:999999", "unknown", "how it ended decides"),
        ("-p gpu --gres=gpu:1 --array=0-5000", "never", "under 1,001"),
        ("-p gpu --gres=gpu:1 --licenses=matlab", "starts", "Probably"),
        ("-p debug --gres=shard:9", "never", "one GPU, which all must come from, has 8"),
    ],
)
def test_the_summary_names_the_numbers(check, options, verdict, words):
    answer = check(options)
    assert answer["verdict"] == verdict
    assert words in answer["summary"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-p gpu --gres=gpu:RTX2080:1", "1 GPU (RTX 2080 8 GB), "),
        ("-p gpu --gres=gpu:1 -w mixed01", "1 GPU (P100 12/16 GB), "),  # its T4 are taken
        ("-p gpu --gres=gpu:a100:1 -t 5", "1 GPU (A100 40 GB or A100 80 GB), "),
        ("-p gpu --gres=gpu:1 -t 5", "1 GPU (any of 3 kinds with 8 to 80 GB), "),
        ("-p gpu --gres=gpu:t4:1", "it takes 1 T4 GPU, with 0 free"),
        ("-p gpu --gres=gpu:RTX2080:5", "it takes 5 RTX 2080 GPUs on one node"),
        ("--gres=gpu:l40s:1", "has no L40S GPUs"),
    ],
)
def test_the_summary_names_the_card_as_the_list_of_cards_does(check, options, words):
    assert words in check(options)["summary"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-p gpu --gres=gpu:4 -c30 -t 40:00:00", "it most likely waits for amp01 (3 GPUs free); rtx02 has room, but"),
        ("-p pool,gpu --gres=gpu:4 -c30 -t 40:00:00", "it most likely waits for amp01 (3 GPUs free); pool[01-04] are"),
        ("-p gpu --gres=gpu:a100:1 -C 80gb -t 12:00:00", "amp02 has room, but"),
        ("-p pool --gres=gpu:1 -t 12:00:00", "pool[01-04] are busy"),
    ],
)
def test_the_reason_begins_with_the_nodes_that_the_wait_rests_on(gputui, options, reason):
    assert gputui("check", "--demo", "--json", *options.split()).json["summary"].startswith(f"Waits: {reason}")
    assert f"Waits: {reason}" in gputui("check", "--demo", *options.split()).out


def test_a_larger_allocation_is_told_with_its_cost(check):
    messages = [found["message"] for found in check("-p gpu --gres=gpu:RTX2080:1 -c5 --mem=4G -t 2:00:00")["findings"]]
    assert "5 CPUs become 6 (whole cores)" in messages
    assert "at most 2 GPU-hours, billed at 23 units an hour" in messages


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ("-p gpu --gres=gpu:RTX2080:4 --mem=410G", {"--mem=400G"}),
        ("-p gpu --gres=gpu:h100:1 -A physics", None),
        ("-p gpu --gres=gpu:v100:1", {"--partition=win", "--gres=gpu:1", "--constraint=v100"}),
        ("-p gpu --gres=gpu:RTX2080:1 -c 41", {"--cpus-per-task=40"}),
        (
            "-p gpus --gres=gpu:rtx2080:1 --mem=900G -t 9-0 -A vision",
            {"--partition=gpu", "--gres=gpu:RTX2080:1", "--mem=400G", "--time=2-00:00:00"},
        ),
    ],
)
def test_the_first_fix_is_the_smallest(check, options, changed):
    answer = check(options, IDLE)
    fix = answer["fixes"][0]
    assert fix["verdict"] == "starts"
    if changed:
        assert set(fix["options"]) - set(answer["options"]) == changed
    else:
        assert "GB of VRAM" in fix["summary"]


def test_a_smaller_card_comes_with_a_warning(check):
    summaries = [fix["summary"] for fix in check("-p gpu --gres=gpu:h200:1", IDLE)["fixes"]]
    assert "(A100: 80 GB of VRAM, less than 141 GB): starts now" in summaries[0]


@pytest.mark.parametrize("name", [name for name in ALL if name not in ("nodes", *OPTIONAL)])
def test_a_missing_answer_softens_the_verdict_and_the_builder_still_works(check, gputui, tmp_path, name):
    snapshot = altered(tmp_path, **{name: None})
    answer = check("-p gpu --gres=gpu:1 -c4 --mem=8G -t 10", snapshot)
    assert (answer["verdict"], answer["summary"][:8], "hidden" in codes(answer)) == ("starts", "Probably", True)
    assert gputui("build", "--json", "--from", snapshot).json["verdict"] == "starts"


def test_limits_still_bind_without_the_controllers_count(check, tmp_path):
    assert check("-p win --gres=gpu:2", altered(tmp_path, BUSY, assoc_mgr=None))["verdict"] == "waits"


def test_a_hidden_claim_on_the_only_free_node_is_unknown(check, tmp_path):
    snapshot = altered(tmp_path, nodes=("State=IDLE", "State=IDLE+PLANNED"), jobs=None)
    assert check("-p gpu --gres=gpu:1", snapshot)["verdict"] == "unknown"


def test_a_sleeping_node_starts_after_a_boot(check, tmp_path):
    answer = check("-p gpu --gres=gpu:1", altered(tmp_path, nodes=("State=IDLE", "State=IDLE+POWERED_DOWN")))
    assert (answer["verdict"], "boot" in answer["summary"]) == ("starts", True)


def test_a_user_without_an_account_is_told_whom_to_ask(gputui, tmp_path):
    snapshot = altered(tmp_path, assoc_mgr=("labuser", "other"))
    (snapshot / "associations.txt").write_text("")
    status, out, err = gputui("build", "--from", snapshot)
    assert (status, out, "ask your group's leader or the cluster's support" in err) == (1, "", True)
