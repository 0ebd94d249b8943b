"""Another cluster's script → the script for this one, what changed, and its assessment."""

import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gputui.flow.assess import assess_as_written
from gputui.flow.inputs import Input
from gputui.flow.load import ClusterReading
from gputui.flow.machine import Machine
from gputui.host.presence import is_out_of_reach
from gputui.lint.directives import ignored_directives
from gputui.lint.linter import missing_names
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Said
from gputui.model.request import FLAG
from gputui.report.assessment import Assessment
from gputui.suggest.porting.cleaning import Surroundings
from gputui.suggest.porting.demands import demands_of
from gputui.suggest.porting.losses import vram_lost
from gputui.suggest.porting.request import ported
from gputui.suggest.porting.text import with_request
from gputui.suggest.whole_nodes import count_unknown
from gputui.syntax.language import is_batch_script
from gputui.syntax.options import Dialect
from gputui.syntax.script import Script, read_script

_MOST_PATHS = 200


class Port(NamedTuple):
    script: bytes
    assessment: Assessment  # of that script
    changes: tuple[Finding, ...]
    has_place: bool  # or else no request like it ever starts here

    @property
    def gives_up(self) -> bool:
        return any(finding.code == Code.GIVEN_UP for finding in self.changes)


def port(given: Input, reading: ClusterReading, machine: Machine) -> Port:
    cluster = reading.cluster
    dialect = Dialect(cluster.config.version)  # which reads the other site's own options under their names
    data, script = given.data or b"", _portable(given, dialect)
    has_plugin_option = any(finding.code == Code.UNCHECKED_OPTION for finding in script.findings)
    plugin_options = reading.dialect.plugin_options if has_plugin_option else None
    around = Surroundings([option.name for option in plugin_options or ()], os.path.isdir, _can_write_in)
    check, ask = reading.site_check, reading.site_check.asker()
    spell = partial(check.spelling, ask=ask) if check.can_ask(cluster) else None
    demands = demands_of(machine.body(given.read_for(reading)))
    (request, verdict), goal, changes = ported(cluster, script, demands, around, spell)
    if reading.origin.cluster:
        request = request.edited({"clusters": reading.origin.cluster})
    if any(finding.code == Code.FOREIGN_DIRECTIVE for finding in ignored_directives(script)):
        request = request.edited({"ignore-pbs": FLAG})
    data = with_request(data, script, request, dialect)
    source = given._replace(data=data).read_for(reading)
    if any(finding.code in (Code.DOS_LINE_ENDS, Code.WIDE_ENCODING) for finding in source.findings):
        changes += (Finding(Code.PORTED, Said("port-keeps-form")),)
    assessment = assess_as_written(
        source, reading, machine.environment_for(source), ask, suits=lambda kind: not vram_lost(goal.meant, kind)
    )
    changes += tuple(count_unknown(cluster, goal.shape.gpus, request))
    changes += tuple(_left_behind(assessment, machine, reading.origin.is_live))
    return Port(data, assessment, changes, verdict.outcome != "never")


def _left_behind(assessment: Assessment, machine: Machine, is_live: bool) -> Iterator[Finding]:
    """The other cluster's modules and paths, but for those that have a finding of their own."""
    from gputui.lint.body.needs import modules_of, paths_of

    if not (body := machine.body(assessment.source)):
        return
    if (modules := modules_of(body)) and not (is_live and machine.presence.knows_modules):
        fact = Said("port-modules", modules=tuple(modules), is_live=is_live)
        yield Finding(Code.MISSING_MODULE, fact, downgrade_to_advice=True)
    told = missing_names(body, machine.environment_for(assessment.source))
    paths = [
        path for path in paths_of(body)[:_MOST_PATHS] if path not in told and (not is_live or is_out_of_reach(path))
    ]
    if outermost := tuple(path for path in paths if not any(path.startswith(f"{other}/") for other in paths)):
        yield Finding(Code.MISSING_FILE, Said("port-paths", paths=outermost, is_live=is_live), downgrade_to_advice=True)


def _portable(given: Input, dialect: Dialect) -> Script:
    script = None if given.data is None else read_script(given.data, given.name, dialect)
    if script is None or not is_batch_script(given.name, script.lines):
        raise InputError(f"{given.name} is no batch script")
    if script.heterogeneous:
        raise InputError(f"{given.name} is a heterogeneous job, which gputui cannot port")
    if not script.settings:
        raise InputError(f"{given.name} has no #SBATCH directive before its first command, so there is nothing to port")
    return script


def _can_write_in(folder: str) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.W_OK)
