"""--dependency, as a user writes it and as squeue prints it."""

import re
from typing import NamedTuple

_ITEM = re.compile(r"(?:([a-z]+):?)?([^(]*)(\(failed\))?.*", re.DOTALL)
_JOB = re.compile(r"([0-9]{1,10}(?:_[0-9]{1,10})?)(?:_\*)?(?:\+([0-9]{1,9}))?")


class Condition(NamedTuple):
    kind: str  # afterok, singleton…
    job: str = ""  # or a whole array, or one task
    minutes: int = 0  # after the job's start
    has_failed: bool = False

    def __str__(self) -> str:
        return self.kind + (f":{self.job}" if self.job else "") + (f"+{self.minutes}" if self.minutes else "")

    @property
    def awaits_start(self) -> bool:
        return self.kind in ("after", "expand")


class Dependency(NamedTuple):
    conditions: tuple[Condition, ...] = ()
    any_one: bool = False  # of them will do

    def __str__(self) -> str:
        return ("?" if self.any_one else ",").join(map(str, self.conditions))

    @property
    def has_failed(self) -> bool:
        failures = [condition.has_failed for condition in self.conditions]
        return any(failures) and (all(failures) or not self.any_one)


def read_dependency(text: str) -> Dependency:
    """Reads a list of conditions. Any that cannot be read is left out."""
    conditions = []
    for item in filter(None, map(_ITEM.fullmatch, re.split("[,?]", text.lower()))):
        kind, jobs = item[1] or "afterany", filter(None, map(_JOB.fullmatch, item[2].split(":")))
        if kind == "singleton":
            conditions.append(Condition(kind))
        else:
            conditions += (Condition(kind, job[1], int(job[2] or 0), bool(item[3])) for job in jobs)
    return Dependency(tuple(conditions), "?" in text)
