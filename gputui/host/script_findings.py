"""Findings on a generated script: what this machine lacks for it, and options that cannot do what they promise."""

import os
import re
import shlex
from collections.abc import Iterator

from gputui.cluster.state import Cluster
from gputui.host import files
from gputui.host.login_node import LoginNode
from gputui.host.projects import lacking, projects_of
from gputui.host.python_envs import environments_here, lacks_jupyter
from gputui.lint.environment import Prerequisite, missing_findings
from gputui.lint.guidance import ways_to_share
from gputui.lint.servers import server_findings
from gputui.lint.site_rules import scratch_ceiling
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.model.script_options import Project, ScriptOptions
from gputui.scripts.sweep import sweep_findings, task_count
from gputui.verdict.result import Verdict

_LARGEST_PROGRAM = 2**20
_ADDS_JUPYTER = {"uv": "uv add --dev jupyterlab", "pixi": "pixi add jupyterlab"}


def missing_for_script(
    login_node: LoginNode, script: bytes, options: ScriptOptions, verdict: Verdict
) -> Iterator[Finding]:
    """The faults in the script's commands, and its venv, program, modules or data if they are not here.

    A preset or the last request may come from another folder. No finding has a line, as the user has not seen them.
    """
    from gputui.lint.body.prerequisites import prerequisites_of
    from gputui.lint.body.rules import body_findings

    source = login_node.read_script("", script)
    body = login_node.body(source, verdict)
    found = [finding for finding in body_findings(body) if finding.severity != "advice"] if body else []
    if absent := login_node.environment_for(source).absent:
        needed = [need for need in prerequisites_of(body) if need.name != "jupyter"] if body else []  # see _no_jupyter
        if options.stage:
            needed.append(Prerequisite("folder", options.stage, 0, os.path.abspath(options.stage)))
        found += missing_findings(absent(needed))
    return (finding._replace(line=None) for finding in found)


def option_findings(
    login_node: LoginNode, cluster: Cluster, options: ScriptOptions, request: Request, verdict: Verdict
) -> Iterator[Finding]:
    """Where a script option does not suit the request, the cluster or this machine."""
    yield from sweep_findings(options.sweeps, request)
    if options.sweeps and any(cause.refused and "array" in cause.options for cause in verdict.causes):
        yield Finding(
            Code.SWEEP_MISMATCH,
            f"the sweep needs {task_count(options.sweeps):,} tasks, and a shorter --array leaves some out; "
            "split it into smaller sweeps",
        )
    if options.jupyter and login_node.is_live and not cluster.site.modules and lacks_jupyter(options):
        yield _no_jupyter(options)
    if login_node.folder:
        yield from filter(None, map(_not_installed, projects_of(options)))
    if options.checkpoint and login_node.folder:
        yield from _no_handler(request.program)
    if options.port:
        yield from server_findings(request.program, options.port)
    if options.launcher == "share":
        yield from ways_to_share(cluster)
    if options.stage:
        yield from _too_much_to_stage(login_node, cluster, options.stage, verdict)


def _not_installed(project: Project) -> Finding | None:
    tool, folder = project.tool, project.folder
    if project.is_installed:
        missing = format.listed(lacking(project)) if tool == "uv" else ""
        message = f"the uv project's environment lacks {missing}, and the job takes it as it is. First run `uv sync`"
        return Finding(Code.NOT_INSTALLED, f"{message} in {folder}") if missing else None
    if not os.path.isfile(project.manifest):
        return Finding(Code.NOT_INSTALLED, f"there is no {tool} project in {folder}, so the job would fail")
    named = "" if project.name == "default" else f" --environment {shlex.quote(project.name)}"
    install = "uv sync" if tool == "uv" else f"pixi install{named}"
    risk = "The job would install it, which holds its GPU and fails on a node without network"
    risk = risk if project.command else f"{tool} is not on your PATH, so the job would fail"
    message = f"the {tool} project has no environment yet. {risk}. First run `{install}` in {folder}"
    return Finding(Code.NOT_INSTALLED, message)


def _no_handler(program: tuple[str, ...]) -> Iterator[Finding]:
    """Finds a program whose own file shows no sign of what --checkpoint needs. A library may still have it."""
    path = next((word for word in program if word.endswith(".py") and os.path.isfile(word)), None)
    if path and not re.search("USR1|lightning|submitit", files.read_tail(path, _LARGEST_PROGRAM)):
        message = f"{path} does not mention SIGUSR1, and the job runs again only if it saves on that signal and ends"
        yield Finding(Code.UNHEARD_SIGNAL, message, downgrade_to_advice=True)


def _no_jupyter(options: ScriptOptions) -> Finding:
    kind, where = options.environment or ("", "")
    if kind in _ADDS_JUPYTER:
        return Finding(Code.NO_JUPYTER, f"the {kind} project has no JupyterLab; run `{_ADDS_JUPYTER[kind]}`")
    remedy = "run `pip install jupyterlab` in a venv, or load its module"
    if able := next((found for found in environments_here() if found.has_jupyter), None):
        remedy = f"add --{able.kind} {shlex.quote(able.value)}, which has it"
    return Finding(Code.NO_JUPYTER, f"JupyterLab is not {f'in {where} or ' if where else ''}on your PATH; {remedy}")


def _too_much_to_stage(login_node: LoginNode, cluster: Cluster, folder: str, verdict: Verdict) -> Iterator[Finding]:
    if not (ceiling := scratch_ceiling(cluster, verdict)):
        return
    allowed, rule = ceiling
    if (size := login_node.size_of(folder, allowed)) > allowed:
        yield Finding(
            Code.DATA_TOO_LARGE,
            f"{folder} has at least {format.size(size)}, "
            f"and the job may use {format.size(allowed)} of scratch (the site's rule: {rule})",
        )
