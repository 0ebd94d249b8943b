"""gputui connect: ssh's ProxyCommand into a running job. Nothing but ssh's own bytes may reach stdout."""

import os

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.flow.connect import connect, route_to, take_login_environment
from gputui.host.site_file import load_site
from gputui.host.ssh_keys import key_trouble
from gputui.jobs.rows import checked_id
from gputui.model.errors import InputError, NoSlurmError
from gputui.model.site import Site
from gputui.report.ssh import ALIAS
from gputui.slurm.cluster_source import has_slurm


def run(args: CliArgs) -> int:
    named = args.arguments(1)
    job_id = checked_id(named[0]) if named else ""
    if "--config" not in args.flags and not has_slurm():
        take_login_environment()
    site, _ = load_site()
    site.require("connect", "`gputui connect`")
    if "--config" in args.flags:
        _show_config(args, site, job_id)
    elif os.isatty(0) or os.isatty(1):
        raise InputError(
            "connect is for ssh to run: `gputui connect --config` shows how. `gputui shell` opens a shell here"
        )
    elif not has_slurm():
        raise NoSlurmError("there is no Slurm on this machine; the ProxyCommand must run gputui on the login node")
    else:
        connect(args.origin, site, job_id, args.value("--on"), output.tell)
    return 0


def _show_config(args: CliArgs, site: Site, job_id: str) -> None:
    route, node = route_to(args.origin, site), args.value("--on")
    route = route._replace(connect=(*route.connect, *filter(None, [job_id]), *(("--on", node) if node else ())))
    output.show(route.host_block())
    output.tell(
        f"\nPaste this into ~/.ssh/config on your own computer. Then `ssh {ALIAS}`, or your editor, enters the job."
    )
    if not site.login_host:
        output.tell(f"If {route.login_host} is not the name that you log in to, put that in its place.")
    if trouble := key_trouble(route.login):
        output.tell(f"First: {trouble}")
