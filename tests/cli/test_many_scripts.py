"""Many inputs in one call of check."""

import shutil
from itertools import cycle
from pathlib import Path

import pytest

from gputui.report import assessment
from tests.support import BUSY, TESTS


@pytest.fixture
def paths(tmp_path):
    samples = cycle(sorted((TESTS / "batch_scripts").rglob("*.sbatch")))
    return [shutil.copy(sample, tmp_path / f"{number}.sbatch") for number, sample in zip(range(110), samples)]


@pytest.mark.parametrize(("module", "name"), [(assessment, "Linter"), (assessment, "with_fixes")])
def test_a_fault_in_one_script_costs_no_other_its_answer(gputui, monkeypatch, paths, module, name):
    Path(paths[7]).write_text("#!/bin/bash\n#SBATCH -p gpu --gres=gpu:99 -J unlucky\npython train.py\n")
    real = getattr(module, name)

    def failing(*arguments):
        if any(
            getattr(getattr(given, "request", given), "options", {}).get("job-name") == "unlucky" for given in arguments
        ):
            raise OSError(5, "Input/output error")
        return real(*arguments)

    monkeypatch.setattr(module, name, failing)
    answers = gputui("check", "--json", "--from", BUSY, *paths).all
    unread = [answer["source"] for answer in answers if "Input/output error" in answer["summary"]]
    assert (len(answers), unread) == (len(paths), [str(paths[7])])
