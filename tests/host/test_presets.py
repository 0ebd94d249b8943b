import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gputui.host import presets
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from tests.support import IDLE, TESTS


def test_a_preset_of_format_1_opens():
    assert presets.load(str(TESTS / "stored/preset-1.json")) == UserChoices(
        Request({"gres": "gpu:2", "mem": "64G"}, ("python", "train.py"), "sbatch"),
        ("gpu", "a100", "NVIDIA A100", (80,)),
        61440,
        ScriptOptions(launcher="torchrun", checkpoint=True, modules=("cuda",)),
    )


def test_saving_and_opening_by_name(gputui):
    saved = gputui("build", "--from", IDLE, "--save-preset", "big", "--gres=gpu:a100:2", "--mem=99G")
    assert gputui("build", "--from", IDLE, "--preset", "big").out == saved.out
    changed = gputui("build", "--from", IDLE, "--preset", "big", "--mem-per-cpu=1G").out
    assert "--mem-per-cpu=1G" in changed and "--mem=" not in changed
    assert gputui("build", "--from", IDLE, "--preset", "bog")[::2] == (
        2,
        "gputui: there is no preset bog; you have big\n",
    )


def test_a_damaged_file_is_named_and_set_aside(gputui):
    path = Path(presets.preset_path("x"))
    path.parent.mkdir(parents=True)
    path.write_text('{"version": 1, "giv')
    assert str(path) in gputui("build", "--from", IDLE, "--preset", "x").err
    assert gputui("build", "--from", IDLE, "--save-preset", "x").status == 0
    assert [file.read_text() for file in path.parent.glob("x.json.unread-*")] == ['{"version": 1, "giv']


def test_many_writers_at_once_lose_nothing():
    def save(number):
        for name in (f"own{number}", "shared"):
            presets.save(presets.preset_path(name), UserChoices(Request({"time": str(number)})))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, range(1, 33)))
    assert len(list(Path(presets.preset_path("shared")).parent.iterdir())) == 33
    assert 1 <= int(presets.load_preset("shared").request.get("time")) <= 32


def test_a_full_disk_leaves_the_old_preset(gputui, monkeypatch):
    path = Path(presets.preset_path("x"))
    path.parent.mkdir(parents=True)
    shutil.copyfile(TESTS / "stored/preset-1.json", path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert "No space left" in gputui("build", "--from", IDLE, "--save-preset", "x").err
    assert [file.read_bytes() for file in path.parent.iterdir()] == [(TESTS / "stored/preset-1.json").read_bytes()]


def test_the_unnamed_model_of_format_2_keeps_its_weights():
    choices = presets.load(str(TESTS / "stored/preset-2.json"))
    assert (choices.request, choices.vram) == (Request({"gres": "gpu:1"}, tool="salloc"), 0)
    assert (choices.workload.model.name, choices.workload.model.stored_bytes) == ("7B", 14e9)


def test_a_preset_of_format_3_opens():
    assert presets.load(str(TESTS / "stored/preset-3.json")).script_options == ScriptOptions(checkpoint=True, runs=3)


def test_a_preset_of_format_4_opens():
    choices = presets.load(str(TESTS / "stored/preset-4.json"))
    assert (choices.workload.model.name, *choices.workload[1:]) == ("Qwen3-8B", "lora", "fp16", 2, 512, False)


def test_a_preset_of_format_5_opens():
    choices = presets.load(str(TESTS / "stored/preset-5.json"))
    assert (choices.script_options, choices.workload.model.name) == (ScriptOptions(port=8000), "Qwen3-8B")


def test_a_preset_of_format_6_opens_and_is_what_saving_writes(tmp_path):
    choices = presets.load(str(TESTS / "stored/preset-6.json"))
    assert choices.script_options == ScriptOptions(pixi=".:cuda")
    presets.save(str(tmp_path / "again.json"), choices)
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads((TESTS / "stored/preset-6.json").read_text())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 7, "given": {}}', "version: its format is version 7, and this gputui reads 1, 2, 3, 4, 5 or 6"),
        ('{"version": 1}', "given: this key is needed"),
        ('{"version": 1, "given": {"options": {"time": 5}}}', "given.options.time: 5 is not a text in quotes"),
        ("[]", "[] is not a table"),
    ],
)
def test_a_mistake_in_a_preset_is_named(tmp_path, text, cause):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        presets.load(str(tmp_path / "x.json"))
