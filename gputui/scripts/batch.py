"""A whole batch script, in plain bash. Its own names begin with gputui_, so that none is one of the user's."""

import os

from gputui.model.choices import ScriptOptions
from gputui.model.errors import InputError
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.model.site import Site
from gputui.scripts import additions
from gputui.scripts.launchers import ScriptContext, preparation
from gputui.scripts.notebook import notebook
from gputui.scripts.running import count_run, running
from gputui.scripts.sweep import array_for
from gputui.scripts.sweep_values import picking
from gputui.scripts.vendors import Vendor
from gputui.syntax.directive import written
from gputui.syntax.options import belongs_elsewhere
from gputui.syntax.resources import parse_resources
from gputui.verdict.layout import layout_of

WARNING_SECONDS = 120


def options_for(options: ScriptOptions, request: Request, release: Release | None) -> Request:
    """With the options that the script relies on, where the user has not set them."""
    needed: dict[str, str | None] = {}
    if options.sweeps:
        request = request.edited({"array": array_for(options.sweeps, request)})
    if options.checkpoint:
        minutes = parse_resources(request, release).minutes
        seconds = min(WARNING_SECONDS, minutes * 30) if minutes else WARNING_SECONDS
        needed |= {"signal": f"B:USR1@{seconds}", "requeue": "", "open-mode": "append"}
    if "array" in request:
        needed["output"] = "slurm-%A_%a.out"
    changes = {name: value for name, value in needed.items() if name not in request}
    for name in ("output", "error"):
        stem, ending = os.path.splitext(path := request.get(name) or "/dev/null")
        if "array" in request and path != "/dev/null" and "%a" not in path and "%j" not in path:
            changes[name] = f"{stem}-%a{ending}"
    return request.edited(changes)


def batch_script(request: Request, options: ScriptOptions, site: Site, vendor: Vendor, release: Release | None) -> str:
    if not request.program and not options.jupyter:
        raise InputError("a script needs a program to run, such as `python train.py`")
    resources = parse_resources(request, release)
    layout = layout_of(resources._replace(exclusive=None))
    if options.launcher == "torchrun" and layout.tasks_per_node > 1:
        raise InputError("torchrun wants one task on each node; leave out --ntasks and --ntasks-per-node")
    if options.launcher == "share" and layout.tasks > 1:
        raise InputError("--launcher=share runs its copies in one task on one node; leave out --nodes and --ntasks")
    if options.checkpoint and not (request.get("signal") or "").upper().startswith(("B:USR1", "B:SIGUSR1")):
        raise InputError("--checkpoint relies on --signal=B:USR1@SECONDS; change your --signal, or leave it out")
    options = options._replace(modules=tuple(dict.fromkeys((*site.modules, *options.modules))))
    job = ScriptContext(
        options,
        request.program,
        layout,
        has_cpus_per_task=bool(resources.cpus_per_task),
        on_one_node=resources.max_nodes == 1,
        vendor=vendor,
        array="array" in request,
        scratch=site.scratch,
        login_host=site.login_host,
    )
    names = [name for name in request.options if not belongs_elsewhere(name, "sbatch")]
    paragraphs = [
        ["#!/bin/bash", *(f"#SBATCH {written(name, request.options[name])}" for name in names)],
        ["set -eo pipefail", *additions.environment(job)],
        count_run(job),
        picking(options.sweeps),
        *(add(job) for add in (additions.check_gpus, additions.stage, additions.monitor, notebook)),
        [*preparation(job), *running(job)] if request.program else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
