"""Sentences whose rules have yet to take them."""  # INTERIM: word each at its rule

from gputui.model.format import listed
from gputui.report.phrases import Wordings

WORDINGS: Wordings = {
    "depends-on-jobs": lambda jobs: f"it depends on job{'s' if len(jobs) > 1 else ''} {listed(jobs)}",
    "depends-on-ended-jobs": lambda jobs: (
        f"job {listed(jobs)}, which it depends on, is not in the queue, and how it ended decides"
    ),
    "partition-lacks-gpus": lambda partition: (
        f"nothing shows that the nodes of {partition or 'the cluster'} have such GPUs"
    ),
}
