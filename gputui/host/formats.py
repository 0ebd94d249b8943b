"""The stored formats, which pydantic guards. It is slow to load, so import this only once there is a file to read."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails

from gputui.model import format
from gputui.model.choices import GpuKindKey
from gputui.model.errors import InputError
from gputui.model.job_record import SubmittedJob
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.site import Feature
from gputui.model.workload import Workload
from gputui.syntax import hostlist
from gputui.syntax.options import ALIASES, options_of
from gputui.syntax.quantities import typed_size, typed_time

_EXPECTED = {  # where pydantic's words are Python's
    "tuple_type": "a list in [ ]",
    "model_type": "a table",
    "string_type": "a text in quotes",
    "bool_type": "true or false",
}


class FormatMistake(NamedTuple):
    place: tuple[str | int, ...]  # the keys and positions that lead to it
    cause: str

    def __str__(self) -> str:
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.place).lstrip(".")
        return f"{keys}: {self.cause}" if keys else self.cause


class Format(BaseModel):
    """A stored file's content. Unknown keys are mistakes."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def read(cls, data: object) -> Self:
        """Checks the data and gives it its types. Raises InputError with the first mistake, named by its key."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(str(cls._mistake(error.errors()[0]))) from None

    @classmethod
    def read_json(cls, text: str | bytes) -> Self:
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(str(error)) from None
        return cls.read(data)

    @classmethod
    def mistakes_in(cls, data: object) -> Iterator[FormatMistake]:
        try:
            cls.model_validate(data)
        except ValidationError as error:
            yield from map(cls._mistake, error.errors())

    @classmethod
    def _mistake(cls, error: ErrorDetails) -> FormatMistake:
        place, kind = error["loc"], error["type"]
        if kind == "extra_forbidden":
            known = {*cls.model_fields, *_Nodes.model_fields, *_PerGpu.model_fields} - {place[-1]}
            meant = format.nearest(str(place[-1]), map(str, known))
            cause = f"no such key here; did you mean {meant}?" if meant else "no such key here"
        elif kind == "missing":
            cause = "this key is needed"
        elif kind == "value_error":
            cause = str(error["ctx"]["error"])
        elif place == ("version",):
            cause = f"its format is version {error['input']!r}, and this gputui reads {error['ctx']['expected']}"
        elif kind in _EXPECTED:
            cause = f"{error['input']!r:.60} is not {_EXPECTED[kind]}"
        else:
            cause = f"{error['input']!r:.60} does not do. {error['msg']}"
        return FormatMistake(place, cause)


class Preset(Format):
    version: Literal[1, 2, 3, 4, 5, 6]  # the recipe has runs from 3, editor and port from 5, and uv and pixi from 6
    given: Request
    kind: GpuKindKey | None = None
    vram: int = 0
    recipe: ScriptOptions | None = None
    as_written: bool = False
    model_vram: int = 0  # in formats 2 and 3, the MiB of a model that they do not name
    workload: Workload = Workload()  # from format 4
    keep: bool = False  # from format 2

    @field_validator("workload")
    @classmethod
    def _has_sizes(cls, workload: Workload) -> Workload:
        model = workload.model
        sizes = (model.parameters, model.shape.layers, model.shape.heads, model.shape.kv_heads) if model else ()
        others = (workload.batch_size, workload.tokens, *((model.stored_bytes, *model.shape) if model else ()))
        if 0 in sizes or not all(0 <= size < 2**60 for size in (*sizes, *others)):
            raise InputError("it has a size that no model has")
        return workload


class SubmittedFile(Format):
    version: Literal[1, 2, 3]
    job: SubmittedJob


class SnapshotMeta(Format, extra="ignore"):
    version: Literal[1, 2]
    time: datetime
    zone: str
    user: str
    groups: tuple[str, ...]
    uid: int = -1
    host: str = ""
    site_options: dict[str, Literal["", "=", "?"]] | None = None
    failures: dict[str, str] = Field(default_factory=dict)


def _mib(value: Any) -> int:
    if not isinstance(value, str) or not value.strip()[-1:].isalpha():
        raise InputError(f'{value!r} is not a size with its unit, such as "128G"')
    return typed_size(value)


def _minutes(value: Any) -> int:
    if not isinstance(value, str):
        raise InputError(f'{value} is not a time in quotes, such as "2:00:00"')
    return typed_time(value)


def _option(text: str) -> str:
    name = text.removeprefix("--")
    if not any(name in options_of(tool) for tool in ("salloc", "sbatch", "srun")):
        raise InputError(f"{text!r} is none of Slurm's options")
    return ALIASES.get(name, name)


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if list(ends) != sorted(ends):
        raise InputError(f"{list(ends)} is not a range such as [4, 8]")
    return ends


_Count = Annotated[int, Field(strict=True, ge=1)]
_Size = Annotated[int, BeforeValidator(_mib)]


class _PerGpu(Format):
    cpus: _Count | None = None
    memory: _Size | None = None
    scratch: _Size | None = None


class _Nodes(Format):
    names: Annotated[str, Field(min_length=1), AfterValidator(lambda text: hostlist.compress(hostlist.expand(text)))]
    per_gpu: _PerGpu = Field(default_factory=_PerGpu)
    card: str = ""
    vram: _Size | None = None


class SiteFile(Format):
    """A key that is left out keeps the default of `Site`."""

    version: Literal[1]
    required: tuple[Annotated[str, AfterValidator(_option)], ...] = ()
    forbidden: tuple[Annotated[str, AfterValidator(lambda text: text.removeprefix("--"))], ...] = ()
    max_gpus_per_user: _Count | None = None
    scratch: str = ""
    cpus_per_gpu: Annotated[tuple[_Count, _Count], AfterValidator(_rising)] | None = None
    modules: tuple[str, ...] = ()
    gpu_option: Literal["gres", "gpus", "gpus-per-node"] | None = None
    typed_gpus: StrictBool = False
    interactive_command: Literal["salloc", "srun"] | None = None
    interactive_partitions: tuple[str, ...] = ()
    notice: str = ""
    link: str = ""
    login_host: str = ""
    query_history: StrictBool = True
    default_partition: str = ""
    default_time: Annotated[int, BeforeValidator(_minutes)] | None = None
    hidden_partitions: tuple[str, ...] = ()
    disabled: tuple[Feature, ...] = ()
    max_interactive_time: Annotated[int, BeforeValidator(_minutes)] | None = None
    nodes: tuple[_Nodes, ...] = ()
