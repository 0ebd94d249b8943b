"""A site's own rules: policy that Slurm does not enforce. Sizes are in MiB."""

from typing import Literal, NamedTuple

from gputui.model.base import record
from gputui.model.errors import InputError

Feature = Literal["keep", "notebook", "editor", "connect", "checkpoint", "gpu-meters", "test-only"]
FEATURE_OF_OPTION: dict[str, Feature] = {"jupyter": "notebook", "editor": "editor", "checkpoint": "checkpoint"}


class NodeRule(NamedTuple):
    """The site's ceilings for some nodes, and the card that they have."""

    names: str  # a hostlist
    cpus_per_gpu: int | None = None
    memory_per_gpu: int | None = None
    scratch_per_gpu: int | None = None
    card: str = ""
    vram: int | None = None


@record
class Site:
    """The keys of site.toml, with their defaults."""

    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    max_gpus_per_user: int | None = None
    scratch: str = ""
    cpus_per_gpu: tuple[int, int] = (4, 8)
    modules: tuple[str, ...] = ()
    gpu_option: Literal["gres", "gpus", "gpus-per-node"] | None = None
    typed_gpus: bool = False
    interactive_command: Literal["salloc", "srun"] = "salloc"
    interactive_partitions: tuple[str, ...] = ()
    notice: str = ""
    link: str = ""
    login_host: str = ""  # the login node's public name
    query_history: bool = True
    default_partition: str = ""
    default_time: int | None = None  # minutes
    hidden_partitions: tuple[str, ...] = ()
    disabled: tuple[Feature, ...] = ()
    max_interactive_time: int | None = None  # minutes, for shells, notebooks and editors
    nodes: tuple[NodeRule, ...] = ()

    def disables(self, feature: str | None) -> bool:
        return feature in self.disabled or (feature == "editor" and "connect" in self.disabled)

    @property
    def checkpoint_advice(self) -> str:
        return "save checkpoints" if self.disables("checkpoint") else "save checkpoints (gputui build --checkpoint)"

    def refusal_of(self, what: str) -> str:
        return f"{what} is switched off here (the site's rule: disabled = {list(self.disabled)})"

    def require(self, feature: Feature, what: str) -> None:
        """Raises InputError if the feature is disabled. `what` is its name to the user."""
        if self.disables(feature):
            raise InputError(self.refusal_of(what))
