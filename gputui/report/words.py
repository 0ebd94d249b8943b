"""An `Said`, in words."""

import pkgutil
from importlib import import_module

from gputui import report
from gputui.model.findings import Fact, Said

WORDINGS = {
    kind: wording
    for module in pkgutil.iter_modules(report.__path__)
    if module.name != "words"
    for kind, wording in getattr(import_module(f"gputui.report.{module.name}"), "WORDINGS", {}).items()
}


def words(fact: Said) -> str:
    return str(WORDINGS[fact.kind](**{name: _worded(value) for name, value in fact.values.items()}))


def _worded(value: object) -> object:
    if isinstance(value, Fact | Said):
        return str(value)
    return tuple(map(_worded, value)) if type(value) is tuple else value
