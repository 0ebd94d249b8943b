"""The keys of an ssh session in a job: the user's authorized keys, and the host key that gputui makes once."""

import contextlib
import os
import re
import shlex
import stat

from gputui.host import files, process
from gputui.model.errors import InputError


def authorized_key_files(login: str) -> list[str]:
    """The user's files of authorized keys. `login` is USER@HOST, for the error that says how to add a key."""
    paths = [os.path.expanduser(f"~/.ssh/{name}") for name in ("authorized_keys", "authorized_keys2")]
    with_keys = [path for path in paths if re.search(r"(?m)^[^#\n]*\bAAAA", files.read_tail(path, 2**20))]
    if not with_keys:
        raise InputError(
            "ssh into a job takes a key, and your ~/.ssh/authorized_keys has none. "
            f"On your own computer, run: ssh-copy-id {shlex.quote(login)}"
        )
    for path in (os.path.dirname(paths[0]), *with_keys):
        if os.stat(path).st_mode & stat.S_IWOTH:
            raise InputError(
                f"anyone can add a key to {path}. Look through it, and run: chmod go-w {shlex.quote(path)}"
            )
    return with_keys


def key_trouble(login: str) -> str:
    """Why no key would be taken. Empty if one would."""
    try:
        authorized_key_files(login)
    except InputError as error:
        return str(error)
    return ""


def host_key() -> str:
    """The path of the host key. Of two first connections at once, both get the one that was made first."""
    path = os.path.join(files.state_folder(), "ssh", "host_key")
    if not os.path.exists(path):
        files.make_folder(os.path.dirname(path), private=True)
        draft = f"{path}-{os.urandom(6).hex()}"
        try:
            # A node in FIPS mode takes no ed25519.
            made = process.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", "gputui", "-f", draft], 20)
            if not made.ok:
                raise InputError(f"cannot make the host key {path}: {made.complaint}")
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            for leftover in (draft, f"{draft}.pub"):
                with contextlib.suppress(OSError):
                    os.unlink(leftover)
    if os.stat(path).st_mode & 0o077:
        os.chmod(path, 0o600)
    return path
