"""Another cluster's script → the script for this one, what changed, and its assessment."""

import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gputui.flow.assess import assess_as_written
from gputui.flow.inputs import Input
from gputui.flow.load import ClusterReading
from gputui.flow.site_check import spell_for_site
from gputui.host.giving_way import give_way
from gputui.host.login_node import LoginNode
from gputui.host.presence import is_out_of_reach
from gputui.lint.directives import foreign_directives
from gputui.lint.linter import missing_names
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.format import listed
from gputui.model.request import FLAG
from gputui.report.assessment import Assessment
from gputui.suggest.gpu_choice import count_unknown
from gputui.suggest.porting.foreign import LocalChecks
from gputui.suggest.porting.intent import demands_of
from gputui.suggest.porting.script import ported, with_request
from gputui.syntax.options import Dialect
from gputui.syntax.script import Script, is_batch_script, read_script
from gputui.syntax.source import RequestSource

_MOST_PATHS, _MOST_TOLD = 200, 20


class Port(NamedTuple):
    """A script as it was rewritten for this cluster."""

    script: bytes
    assessment: Assessment  # of that script
    changes: tuple[Finding, ...]
    has_place: bool  # or else no request like it ever starts here

    @property
    def gives_up(self) -> bool:
        return any(finding.code == Code.GIVEN_UP for finding in self.changes)


def port(given: Input, reading: ClusterReading, login_node: LoginNode) -> Port:
    """Rewrites a script's directives for this cluster, and assesses the result."""
    cluster, check = reading.cluster, reading.site_check
    dialect = Dialect(cluster.config.version)  # which reads the other site's own options under their names
    script, ask = _portable(given, dialect), check.asker()
    result, changes = ported(
        cluster,
        script,
        demands_of(login_node.body(given.read_for(reading)), login_node.find_model),
        _local_checks(script, reading),
        spell=partial(spell_for_site, check, ask=ask) if check.can_ask(cluster) else None,
        forecast=reading.waits_for,
        pause=give_way,
    )
    request, goal = result.request, result.goal
    if reading.origin.cluster:
        request = request.edited({"clusters": reading.origin.cluster})
    if any(finding.code == Code.FOREIGN_DIRECTIVE for finding in foreign_directives(script)):
        request = request.edited({"ignore-pbs": FLAG})
    data = with_request(given.data or b"", script, request, dialect)
    source = given._replace(data=data).read_for(reading)
    assessment = assess_as_written(source, reading, login_node, ask, suits=lambda kind: not goal.vram_lost(kind))
    changes += (
        *_kept_encoding(source),
        *count_unknown(cluster, goal.shape.gpus, request),
        *_left_behind(source, login_node, reading.origin.is_live),
    )
    return Port(data, assessment, changes, result.verdict.outcome != "never")


def _local_checks(script: Script, reading: ClusterReading) -> LocalChecks:
    """Asks sbatch for the site's own options only if the script has one that Slurm does not."""
    has_plugin_option = any(finding.code == Code.UNCHECKED_OPTION for finding in script.findings)
    plugin_options = reading.dialect.plugin_options if has_plugin_option else None
    return LocalChecks([option.name for option in plugin_options or ()], os.path.isdir, _can_write_in)


def _kept_encoding(source: RequestSource) -> Iterator[Finding]:
    if any(finding.code in (Code.DOS_LINE_ENDS, Code.WIDE_ENCODING) for finding in source.findings):
        kept = "the commands keep their line ends and encoding, which sbatch refuses"
        yield Finding(Code.PORTED, f"{kept}; `gputui check --fix` mends the new file")


def _left_behind(source: RequestSource, login_node: LoginNode, is_live: bool) -> Iterator[Finding]:
    """Lists the other cluster's modules and paths, but for those that have a finding of their own."""
    from gputui.lint.body.prerequisites import modules_of, paths_of

    if not (body := login_node.body(source)):
        return
    if (modules := modules_of(body)) and not (is_live and login_node.presence.knows_modules):
        doubt = "no module command answers here" if is_live else _not_in_a_snapshot("modules")
        message = f"the commands load {listed(modules, 'and', _MOST_TOLD)}; {doubt}"
        yield Finding(Code.MISSING_MODULE, message, downgrade_to_advice=True)
    told = missing_names(body, login_node.environment_for(source))
    paths = [
        path for path in paths_of(body)[:_MOST_PATHS] if path not in told and (not is_live or is_out_of_reach(path))
    ]
    if outermost := tuple(path for path in paths if not any(path.startswith(f"{other}/") for other in paths)):
        doubt = "not found here" if is_live else _not_in_a_snapshot("paths")
        message = f"the commands use {listed(outermost, 'and', _MOST_TOLD)}; {doubt}"
        yield Finding(Code.MISSING_FILE, message, downgrade_to_advice=True)


def _not_in_a_snapshot(what: str) -> str:
    return f"a snapshot does not tell which {what} the cluster has"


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
