"""SchedulerParameters, as Slurm's backfill plugin reads them."""

import pytest

from gputui.model.cluster import Backfill
from gputui.slurm.policy import read_config


@pytest.mark.parametrize(
    ("release", "parameters", "expected"),
    [
        ("20.11.9", "(null)", Backfill(max_job_test=100)),
        ("21.08.8", "(null)", Backfill(max_job_test=500)),
        ("20.11.9", "BF_MAX_JOB_TEST=900,bf_max_job_test=5", Backfill(max_job_test=900)),
        ("24.11.5", "bf_max_job_part=40,bf_max_job_user_part=5", Backfill(max_job_part=40, max_job_user_part=5)),
        (
            "24.11.5",
            "bf_min_age_reserve=600,bf_min_prio_reserve=7000,bf_job_part_count_reserve=3",
            Backfill(min_age_reserve=600, min_prio_reserve=7000, job_part_count_reserve=3),
        ),
        ("24.11.5", "bf_max_job_part=0,bf_max_job_user=-3,bf_job_part_count_reserve=0,bf_interval=-2", Backfill()),
        ("24.11.5", "bf_interval=-1", Backfill(interval=1, max_job_test=0)),
    ],
)
def test_backfill_settings(release, parameters, expected):
    assert read_config(f"SchedulerParameters = {parameters}\nSLURM_VERSION = {release}\n").scheduler == expected
