"""How the user's own computer reaches a job: its server through a tunnel, or an editor job through ssh."""

from gputui.flow.connect import is_editor, route_to
from gputui.flow.load import ClusterReading
from gputui.host import job_files
from gputui.host.ssh_keys import key_trouble
from gputui.jobs.rows import EditorAccess, ServerAddress
from gputui.model.job_record import JobRecord
from gputui.scripts.editor import IDLE_MINUTES

_OPEN = (
    "Anyone on the cluster can reach this server, and it asked for no password. "
    "Let it listen on 127.0.0.1 only, as with --host 127.0.0.1."
)


def server_in(reading: ClusterReading, job: JobRecord) -> ServerAddress | None:
    """The address of a running job's notebook or --port, once that answers."""
    name, site = reading.cluster.config.name, reading.cluster.site
    if job.state != "RUNNING" or not (posted := job_files.posted_address(name, job.raw_id)):
        return None
    is_from_a_node = reading.cluster.topology.named([posted.submit_host.partition(".")[0]])  # as from an editor
    route = route_to(reading.origin, site, "" if is_from_a_node else posted.submit_host)._replace(user=posted.user)
    if posted.reach != "loopback":
        return ServerAddress(posted.url, route.tunnel(posted.forward), _OPEN if posted.reach == "open" else "")
    if site.disables("connect"):
        return ServerAddress(posted.url, route.tunnel_by_ssh_to_node(posted.forward, job.nodes[0]))
    return ServerAddress(posted.url, route.tunnel_into_job(posted.forward, job.id, name), key_trouble(route.login))


def editor_in(reading: ClusterReading, job: JobRecord) -> EditorAccess | None:
    """The way into an editor job that waits or runs."""
    name, site = reading.cluster.config.name, reading.cluster.site
    if job.state not in ("PENDING", "CONFIGURING", "RUNNING") or site.disables("connect") or not is_editor(name, job):
        return None
    route, idle = route_to(reading.origin, site), job_files.idle_minutes(name, job.raw_id)
    return EditorAccess(route.host_block(), IDLE_MINUTES - (idle or 0), key_trouble(route.login))
