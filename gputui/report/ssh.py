"""What the user pastes on their own computer to reach a job."""

import re
import shlex
from typing import NamedTuple

ALIAS = "gpu"


class SshRoute(NamedTuple):
    """The way from the user's own computer to this gputui."""

    user: str
    login_host: str
    connect: tuple[str, ...]  # the command, with gputui's full path

    @property
    def login(self) -> str:
        return f"{self.user}@{self.login_host}"

    def host_block(self) -> str:
        """The block for ~/.ssh/config. The login node's own key vouches for the job's, so ssh need not ask about it."""
        user = f'"{self.user}"' if " " in self.user else self.user
        lines = (f"User {user}", f"ProxyCommand {self._proxy_command()}", "StrictHostKeyChecking accept-new")
        return "\n    ".join((f"Host {ALIAS}", *lines))

    def tunnel(self, forward: str) -> str:
        """The line for a port that the login node reaches."""
        return shlex.join(["ssh", "-L", forward, self.login])

    def tunnel_by_ssh_to_node(self, forward: str, node: str) -> str:
        return shlex.join(["ssh", "-L", forward, "-J", self.login, f"{self.user}@{node}"])

    def tunnel_into_job(self, forward: str, job_id: str, cluster_name: str) -> str:
        """The line for a port on the node's loopback. The host's name serves only to remember the cluster's key by."""
        option = f"ProxyCommand={self._proxy_command(job_id)}"
        quoted = shlex.quote(option) if re.search(r'[$`"\\!]', option) else f'"{option}"'  # Windows knows only these
        return f"ssh -L {forward} -N -o {quoted} {shlex.quote(f'{self.user}@gputui-{cluster_name}')}"

    def _proxy_command(self, *more: str) -> str:
        """Two shells read gputui's words: the one on the user's computer, and the one on the login node."""
        return shlex.join(["ssh", self.login, *map(shlex.quote, (*self.connect, *more))]).replace("%", "%%")
