"""What a user has told the builder. All else follows from the cluster."""

from typing import NamedTuple

from gputui.model.base import record
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.workload import Workload

KEPT_NAME = "gputui-keep"  # of a job that is kept for a shell, unless the user names it
EDITOR_NAME = "gputui-editor"  # likewise, of an editor job


class GpuKindKey(NamedTuple):
    gres: str
    type: str | None
    model: str | None
    vram_gb: tuple[int, ...]


@record
class UserChoices:
    request: Request
    kind: GpuKindKey | None = None
    vram: int = 0  # MiB, against a card's size as sold
    script_options: ScriptOptions | None = None  # None: no script is generated
    as_written: bool = False  # a user's own script, to which nothing is added
    workload: Workload = Workload()
    keep: bool = False  # an interactive shell's allocation outlives the connection

    @property
    def is_interactive(self) -> bool:
        """Whether it is a shell, a notebook or an editor job."""
        return self.request.tool != "sbatch" or bool(self.script_options and self.script_options.is_session)
