"""What gputui has to say about a request, a script or a job."""

from collections.abc import Callable
from typing import Generic, NamedTuple, ParamSpec

from gputui.model.codes import Code, Severity

P = ParamSpec("P")
LineEdits = tuple[tuple[int, str | None], ...]  # a line's number and its new text; None removes it


class Fact(NamedTuple):
    """A sentence that is worded only when it is shown, by `str`. A search makes thousands, and shows a few."""

    wording: Callable[..., str]
    args: tuple[object, ...]
    keywords: tuple[tuple[str, object], ...]

    def __str__(self) -> str:
        return self.wording(*self.args, **dict(self.keywords))


class fact(Generic[P]):
    """Decorates a function that words a sentence, so that calling it gives a `Fact`."""

    def __init__(self, wording: Callable[P, str]) -> None:
        self._wording = wording

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> Fact:
        return Fact(self._wording, args, tuple(keywords.items()))

    def made(self, message: "Message | None") -> bool:
        return isinstance(message, Fact) and message.wording is self._wording


Message = str | Fact


class Problem(NamedTuple):
    """A query of Slurm's that failed, or a record in its answer that could not be read."""

    query: str
    message: Message


class NodeNames(NamedTuple):
    number: int
    names: tuple[str, ...]  # empty where they are too many to tell


class Finding(NamedTuple):
    code: Code
    message: Message
    line: int | None = None
    options: tuple[str, ...] = ()  # those at fault, likeliest first
    repair: LineEdits = ()  # only where it is certain
    refused: bool = False  # sbatch takes nothing until this is mended
    downgrade_to_warning: bool = False  # an error that, here, is only probable
    downgrade_to_advice: bool = False  # a fault that depends on what cannot be seen from here
    is_routine: bool = False  # advice that is true of most requests: the JSON has it, and the text leaves it out
    brief: Message | None = None  # what the text says instead, where the JSON's message holds routine detail

    @property
    def severity(self) -> Severity:
        severity = "advice" if self.downgrade_to_advice else self.code.severity
        return "warning" if self.downgrade_to_warning and severity == "error" else severity

    def as_json(self) -> dict[str, object]:
        return {"code": self.code, "severity": self.severity, "message": str(self.message), "line": self.line}
