"""ssh into a job: carries a connection to an sshd in it, and tells the user's own computer the way."""

import os
import pwd
import re
import sys

from gputui.flow import shells
from gputui.flow.shells import Tell
from gputui.host import job_files, process, ssh_keys, submitted
from gputui.model.choices import EDITOR_NAME
from gputui.model.errors import InputError, SlurmError
from gputui.model.job_record import JobRecord
from gputui.model.site import Site
from gputui.report import kept
from gputui.report.ssh import SshRoute
from gputui.scripts import ssh_session
from gputui.slurm.allocation import own_jobs
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.queries import user_name

# Unbuffered, or ssh waits for ever for its first answer.
_FOR_A_STREAM = ("--unbuffered", "--quiet", "--export=ALL", "--immediate=20")
_REDIRECTS_STREAMS = re.compile(r"SLURM_(LABELIO|STD(IN|OUT|ERR)MODE)|SRUN_(INPUT|OUTPUT|ERROR)")
_FROM_A_LOGIN = re.compile(r"PATH|LD_LIBRARY_PATH|SLURM_CONF\w*|GPUTUI_SITE|XDG_(STATE|CONFIG)_HOME")


def route_to(origin: ClusterSource, site: Site, seen_host: str = "") -> SshRoute:
    """`seen_host` is the login node's name as a job saw it."""
    host = site.login_host or seen_host or os.environ.get("SLURM_SUBMIT_HOST") or os.uname().nodename
    # Not the real path: a link such as /usr/local/bin/gputui outlasts the release that it points to.
    program = (os.path.abspath(sys.argv[0]),) if os.path.basename(sys.argv[0]) == "gputui" else ()
    cluster = ("-M", origin.cluster) if origin.cluster else ()
    return SshRoute(user_name(), host, (*(program or (sys.executable, "-m", "gputui")), "connect", *cluster))


def is_editor(cluster_name: str, job: JobRecord) -> bool:
    """Whether `--editor` started this job. One that the user named is known from its record, or else once it runs."""
    if job.name in (EDITOR_NAME, submitted.name_if("editor", cluster_name, job.id)):
        return True
    return job.state == "RUNNING" and job_files.idle_minutes(cluster_name, job.raw_id) is not None


def take_login_environment() -> None:
    """Takes from a login shell where Slurm is. ssh runs a command without the profile in which many sites say so."""
    shell = pwd.getpwuid(os.getuid()).pw_shell  # tcsh takes no -c beside -l
    printed = process.run(["/bin/sh", "-c", 'printf "%s\\n" "$1" | "$0" -l', shell, r"printf '\0'; env -0"], 20).out
    variables = (variable.partition("=") for variable in printed.split("\0")[1:])
    os.environ.update({name: value for name, _, value in variables if _FROM_A_LOGIN.fullmatch(name)})


def connect(origin: ClusterSource, site: Site, job_id: str, node: str, tell: Tell) -> None:
    """Carries standard input and output to an sshd in the job, until either side ends the connection."""
    route, jobs = route_to(origin, site), own_jobs(origin.cluster)
    if not job_id:
        jobs = [job for job in jobs if job.phase != "ended" and job.state != "COMPLETING"]
        jobs = [job for job in jobs if is_editor(job.cluster_name, job)] or jobs
    starter = "gputui" if site.disables("editor") else "gputui submit --editor"
    job = shells.running_job(jobs, job_id, f"`{starter}` on the login node", prefers_kept=False)
    authorized_keys = ssh_keys.authorized_key_files(route.login)
    step = shells.step_in(job, origin, node)._replace(has_terminal=False)
    if not step.shares_gpus:
        tell(kept.WITHOUT_GPUS)
    program = ssh_session.session_program(route.user, ssh_keys.host_key(), authorized_keys)
    env = {name: value for name, value in shells.outside_any_job().items() if not _REDIRECTS_STREAMS.fullmatch(name)}
    argv = step._replace(program=(*_FOR_A_STREAM, *program)).argv
    has_answered, said = process.carry(argv, env, first=b"SSH-", last_word=ssh_session.CLOSED)
    if ssh_session.NO_SSHD in said:
        raise InputError(
            f"{step.held.node} has no sshd. Ask the cluster's staff to install OpenSSH's server there; "
            f"it need not run. Meanwhile, `gputui shell {job.id}` opens a shell in the job"
        )
    if "chown(/dev/pts/" in said:
        raise InputError(
            f"ssh gets no terminal on {step.held.node}, whose /dev/pts is mounted without gid=5. Commands and most "
            f"editors need none. For a shell, run `gputui shell {job.id}` on the login node"
        )
    if not has_answered:
        raise SlurmError(f"no ssh session began in job {job.id}: {_cause(said, step.held.node)}")
    if ssh_session.CLOSED not in said:
        raise SlurmError(
            f"the session in job {job.id} was ended from outside; `gputui jobs` shows what became of the job"
        )


def _cause(said: str, node: str) -> str:
    if "no hostkeys available" in said:
        return f"sshd on {node} cannot read {ssh_keys.host_key()}. If the node shares that folder, delete the file"
    return " ".join(said.replace(ssh_session.CLOSED, "").split())[-600:] or "sshd ended without a word"
