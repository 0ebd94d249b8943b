"""How each field reads what is typed, and what it shows of a request."""

import pytest

from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.ui.form.fields import FIELDS


def typed(key, text, options=None, **choices):
    return FIELDS[key].edit(UserChoices(Request(options or {}), **choices), text)


def shown(key, options=None, **choices):
    request = Request(options or {})
    return FIELDS[key].shown(UserChoices(request, **choices), request)


@pytest.mark.parametrize(
    ("key", "text", "option", "value"),
    [
        ("memory", "20", "mem", "20G"),
        ("memory", "1.5", "mem", "1536M"),
        ("memory", "1023", "mem", "1023G"),
        ("memory", "1024", "mem", "1G"),
        ("memory", "4000", "mem", "4000M"),
        ("memory", "500M", "mem", "500M"),
        ("time", "90m", "time", "01:30:00"),
        ("time", "36h", "time", "1-12:00:00"),
        ("cpus", "06", "cpus-per-task", "6"),
        ("nodes", "2-4", "nodes", "2-4"),
        ("account", "physics", "account", "physics"),
        ("qos", "short", "qos", "short"),
        ("constraint", "a|b", "constraint", "a|b"),
        ("name", "none", "job-name", "none"),
    ],
)
def test_a_field_writes_its_option_as_slurm_reads_it(key, text, option, value):
    assert typed(key, text).request.options == {option: value}


@pytest.mark.parametrize(("key", "text"), [("nodes", "two"), ("cpus", "1.5"), ("time", "soon"), ("gpus", "x")])
def test_a_field_refuses_what_slurm_would(key, text):
    with pytest.raises(InputError):
        typed(key, text)


@pytest.mark.parametrize(("key", "option", "value"), [("memory", "mem-per-gpu", "8G"), ("cpus", "cpus-per-gpu", "8")])
def test_a_field_keeps_the_spelling_that_the_request_has(key, option, value):
    assert typed(key, "8", {option: "2"}).request.options == {option: value}
    assert shown(key, {option: value}) == value
    assert typed(key, "", {option: "2"}).request.options == {}


def test_none_leaves_an_option_out_and_takes_it_from_a_script():
    assert typed("partition", "None", {"partition": "gpu"}).request.options == {"partition": ""}
    assert typed("memory", "none", {"mem": "2G"}, as_written=True).request.options == {}
    assert (shown("partition", {"partition": ""}), shown("constraint")) == ("none", "")


def test_a_time_is_shown_short_unless_slurm_cannot_read_it():
    assert [shown("time", {"time": value}) for value in ("02:00:00", "45", "12x")] == ["2h", "45m", "12x"]


def test_the_count_of_gpus_keeps_the_type_and_is_one_when_empty():
    assert [typed("gpus", text, {"gres": "gpu:t4:2"}).request.get("gres") for text in ("3", "")] == [
        "gpu:t4:3",
        "gpu:t4:1",
    ]
    assert (shown("gpus", {"gpus": "t4:2"}), shown("gpus")) == ("2", "")


def test_vram_is_in_gigabytes():
    assert (typed("vram", "60", vram=100).vram, typed("vram", "", vram=100).vram) == (61440, 0)
    assert [shown("vram", vram=mib) for mib in (61440, 133530, 0)] == ["60G", "130.4G", ""]


def test_a_precision_and_a_use_may_follow_a_model():
    workload = typed("model", "1.3B fp32 training").workload
    assert (workload.model.parameters, workload.precision, workload.use) == (1.3e9, "fp32", "full")
    assert typed("model", "", workload=workload).workload.model is None


def test_one_option_of_the_script_leaves_the_others_alone():
    options = typed("modules", "cuda gcc", script_options=ScriptOptions(monitor=True)).script_options
    assert options == ScriptOptions(monitor=True, modules=("cuda", "gcc"))
    assert shown("modules", script_options=options) == "cuda gcc"
