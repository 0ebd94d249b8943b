"""Sentences whose rules have yet to take them."""  # INTERIM: word each at its rule

from gputui.report.phrases import Wordings

WORDINGS: Wordings = {
    "partition-lacks-gpus": lambda partition: (
        f"nothing shows that the nodes of {partition or 'the cluster'} have such GPUs"
    ),
}
