"""The words for what a next request cannot have."""  # INTERIM: word them in jobs/next_request.py, and delete this

from gputui.model import format
from gputui.report.phrases import Wordings

WORDINGS: Wordings = {
    "bad-node-unknown": lambda nodes: f"nothing tells which of {nodes} was at fault, so none is excluded",
    "no-larger-card": lambda: "no larger card is known to take this job, so it must use less VRAM first",
    "no-suitable-card": lambda: "no other card here is known to suit it, so the program has to change first",
    "no-more-ram": lambda memory: f"no node gives this job more than its {format.size(memory)} of RAM",
    "no-more-time": lambda limit: (
        f"this job can have no more than its {format.duration(limit)}, so save checkpoints (gputui build --checkpoint)"
    ),
    "less-time-there": lambda minutes, limit: (
        f"that card can be had for {format.duration(minutes)} at most, and the job had {format.duration(limit)}"
    ),
}
