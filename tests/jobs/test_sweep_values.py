"""A task's values, read back from the script, against what bash gives that task."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.jobs.sweep_values import sweeps_in, values_of
from gputui.model.script_options import Sweep
from gputui.scripts.sweep import pick_values, read_sweeps

VALUES = st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8"), min_size=1), min_size=1, max_size=5)
SWEEPS = read_sweeps(["lr=0.1,0.01", "seed=1..5", "model.name=it's,$HOME,a b,k=v,(1,2),~x,if"])


def script_of(sweeps):
    return "\n".join(("#!/bin/bash", *pick_values(sweeps), "python train.py", ""))


@given(VALUES, VALUES)
def test_any_values_come_back_as_they_were_written(first, second):
    sweeps = (Sweep("a", tuple(first)), Sweep("b.c", tuple(second)))
    assert sweeps_in(script_of(sweeps)) == sweeps


@pytest.mark.parametrize("task", [0, 1, 6, 7, 38, 69])
def test_a_task_has_the_values_that_bash_picks_for_it(task):
    script = "\n".join(pick_values(SWEEPS))
    env = os.environ | {"SLURM_ARRAY_TASK_ID": str(task)}
    said = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True).stdout
    values = values_of(sweeps_in(script_of(SWEEPS)), task)
    assert said == f"Task {task}: {' '.join(f'{name}={value}' for name, value in values.items())}\n"


def test_a_task_past_the_sweep_and_one_of_a_plain_array_have_none():
    assert (values_of(SWEEPS, 70), values_of((), 0)) == (None, None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.1 0.01", "0.1 0.01 0.001"),  # the strides are no longer right
        ("0.1 0.01", "$(cat rates)"),
        ("% 5", "% 4"),
        ("python", "gputui_sweep_lr=3 python"),
        ("#!/bin/bash", "#!/bin/bash\nSLURM_ARRAY_TASK_ID=$((SLURM_ARRAY_TASK_ID + 1))"),
        ("gputui_all_seed=", "seeds="),
    ],
)
def test_nothing_is_claimed_of_a_script_that_picks_them_in_another_way(old, new):
    script = script_of(SWEEPS[::-1])
    assert sweeps_in(script) and old in script
    assert sweeps_in(script.replace(old, new)) == ()
