import pytest

from gputui.flow.load import load
from gputui.model.choices import UserChoices
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form.draft import Draft
from gputui.ui.form.hints import remark
from tests.support import DEMO, IDLE, request_of


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--gres=gpu:1 --array=0-99 -t 10:00:00", "at most 1,000 GPU-hours for the array's 100 tasks, each billed"),
        ("--gres=gpu:2 --array=0-9:2%1 -t 60", "at most 10 GPU-hours for the array's 5 tasks"),
        ("--gres=gpu:1 --array=7 -t 60", "at most 1 GPU-hour, billed"),
        ("--gres=gpu:1 -N1-3 -t 60", "at most 3 GPU-hours"),
        ("--gpus=3 -N1-3 -t 60", "at most 3 GPU-hours"),
        ("--gres=gpu:1 -t 1", "at most 0.1 GPU-hours"),
    ],
)
def test_the_cost_is_an_upper_bound(gputui, options, words):
    answer = gputui("check", "--json", "--from", IDLE, "-p", "gpu", "--mem=4G", *options.split()).json
    (cost,) = [finding["message"] for finding in answer["findings"] if finding["code"] == "cost"]
    assert cost.startswith(words)


def test_the_time_hint_keeps_a_cost_in_the_thousands_whole():
    draft = Draft.of(load(ClusterSource(str(DEMO))), UserChoices(request_of("-p gpu --gres=gpu:4 -t 14-0")))
    assert remark(draft, "time") == "At most 1,344 GPU-hours"
