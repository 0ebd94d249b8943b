"""What is remembered of a file that pydantic has checked."""

import os
import pickle
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from gputui.host import checked, presets
from gputui.host.site_file import load_site
from gputui.model.errors import InputError
from gputui.model.request import Request
from tests.support import ROOT, TESTS


class Checker:
    def __init__(self):
        self.seen = []

    def __call__(self, data):
        self.seen.append(data)
        return Request({"mem": data.decode()})


def memory():
    return Path.home() / ".cache/gputui/checked-test"


def test_the_same_bytes_are_checked_once_and_others_again():
    check = Checker()
    assert [checked.once("test", data, check).get("mem") for data in (b"1", b"2", b"1")] == ["1", "2", "1"]
    assert check.seen == [b"1", b"2"] and not memory().stat().st_mode & 0o077


def test_a_mistake_is_found_each_time():
    Path("bad.json").write_text('{"version": 1}')
    for _ in range(2):
        with pytest.raises(InputError, match="given: this key is needed"):
            presets.load("bad.json")


def test_another_installation_checks_for_itself(monkeypatch):
    check = Checker()
    checked.once("test", b"1", check)
    monkeypatch.setattr(checked, "_installation", lambda: b"newer\n")
    checked.once("test", b"1", check)
    assert len(check.seen) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: b"", lambda data: data[::-1]])
def test_a_damaged_memory_is_replaced(damage):
    check = Checker()
    checked.once("test", b"1", check)
    memory().write_bytes(damage(memory().read_bytes()))
    assert checked.once("test", b"1", check) == checked.once("test", b"1", check) == Request({"mem": "1"})
    assert len(check.seen) == 2


def test_it_makes_nothing_but_the_models_types():
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    memory().parent.mkdir(parents=True)
    memory().write_bytes(zlib.compress(checked._installation() + pickle.dumps({b"1": MakesAFolder()})))
    assert checked.once("test", b"1", Checker()) == Request({"mem": "1"}) and not Path("made").exists()


@pytest.mark.parametrize("sample", sorted((TESTS / "stored").glob("preset-*.json")), ids=lambda path: path.name)
def test_a_known_request_and_site_file_come_back_the_same_without_pydantic(monkeypatch, sample):
    monkeypatch.setenv("GPUTUI_SITE", str(ROOT / "examples/site.toml"))
    first = presets.load(str(sample)), load_site()
    code = (
        "import sys; from gputui.host import presets, site_file; "
        f"print((presets.load({str(sample)!r}), site_file.load_site()), 'pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{first} False\n"
