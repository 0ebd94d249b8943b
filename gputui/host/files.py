"""Reads and writes the user's files and gputui's own. It imports late, since Slurm's queries wait for it."""

import contextlib
import os
import stat
import sys
import time

from gputui.model.errors import InputError


def read_bytes(path: str, most: int, what: str) -> bytes:
    """Reads a file, or standard input for `-`. `what` names its kind, for the error when it has over `most` bytes."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = file.read(most + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > most:
        raise InputError(f"{path} is over {most / 2**20:g} MiB, the most for {what}")
    return data


def read_tail(path: str, size: int) -> str:
    """The last `size` bytes of a file, as text. Empty where there is nothing to read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""


def holds(path: str, data: bytes) -> bool:
    """Whether the file has exactly these bytes."""
    try:
        return os.path.isfile(path) and os.path.getsize(path) == len(data) and read_bytes(path, len(data), "it") == data
    except (OSError, InputError):
        return False


def write_new(path: str, data: bytes) -> None:
    """Writes a new file, and never over another, even one that appears at this moment."""
    is_ours = False
    try:
        with open(path, "xb") as file:
            is_ours = True
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError:
        raise InputError(f"{path} has just been made or changed, and is left alone; try again for a new name") from None
    except OSError as error:
        if is_ours:
            with contextlib.suppress(OSError):
                os.unlink(path)
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def store(path: str, data: bytes, *, durable: bool = True) -> None:
    """Writes a file that gputui keeps by itself. Only the user can read it, since arguments may hold secrets."""
    make_folder(os.path.dirname(path), private=True)
    write_atomically(path, data, private=True, durable=durable)


def write_atomically(path: str, data: bytes, *, private: bool = False, durable: bool = True) -> None:
    """Replaces a file in one step. Symbolic links stay, and so do its permissions unless it is private.

    Unless it is `durable` it does not wait for the disk, so a crash of the machine may leave the file damaged.
    """
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".gputui-{os.urandom(6).hex()}")
    try:
        if os.path.exists(target) and not (os.path.isfile(target) and os.access(target, os.W_OK)):
            raise PermissionError(0, "it is read-only, or not a plain file")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666), "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                before = os.stat(target)
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                if not private:
                    import shutil

                    shutil.copystat(target, draft)
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def write_in_place(path: str, data: bytes) -> None:
    """Rewrites a file of the user's. It stays the same file, with its hard links, owner, ACL and attributes."""
    import tempfile

    if not (os.path.isfile(path) and os.access(path, os.W_OK)):
        write_atomically(path, data)  # which makes it, or says why not
        return
    folder, name = os.path.split(os.path.realpath(path))
    copy, intact = None, True
    try:
        with open(path, "rb") as file:
            before = file.read()
        if before == data:
            return
        # The copy outlives a crash in mid-write.
        descriptor, copy = tempfile.mkstemp(prefix=f"{name[:50]}.before-gputui-", dir=folder)
        os.close(descriptor)
        _overwrite(copy, before)
        try:
            intact = False
            _overwrite(path, data)
        except BaseException:
            _overwrite(path, before)
            intact = True
            raise
        intact = True
    except OSError as error:
        state = "It is unchanged" if intact else f"What it held is in {copy}"
        step = "write" if copy else "make a safety copy beside"
        raise InputError(f"cannot {step} {path}: {error.strerror}. {state}") from None
    finally:
        if copy and intact:
            with contextlib.suppress(OSError):
                os.unlink(copy)


def _overwrite(path: str, data: bytes) -> None:
    """Writes over a file. It is shortened last, so that on a full disk the old text still has its room."""
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def make_folder(path: str, *, private: bool = False) -> None:
    parent = os.path.dirname(path)
    if private and parent and not os.path.lexists(parent):  # makedirs gives its mode only to the last
        make_folder(parent, private=True)
    try:
        os.makedirs(path, 0o700 if private else 0o777, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None


def xdg_folder(variable: str, fallback: str) -> str:
    """gputui's folder under an XDG variable, or under `fallback` in the home folder."""
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(f"~/{fallback}"), "gputui")


def state_folder() -> str:
    return xdg_folder("XDG_STATE_HOME", ".local/state")


def presets_folder() -> str:
    return os.path.join(xdg_folder("XDG_CONFIG_HOME", ".config"), "presets")


def cache_folder() -> str:
    return xdg_folder("XDG_CACHE_HOME", ".cache")


def make_stores_private() -> None:
    """Closes gputui's own folders to other users, if they are open. Presets behind a link may be a team's."""
    for folder in (f"{state_folder()}/", f"{cache_folder()}/", presets_folder()):  # a slash follows a link
        with contextlib.suppress(OSError):
            if os.lstat(folder).st_mode & 0o077:
                _make_private(folder)


def _make_private(path: str) -> None:
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        if found.st_uid != os.geteuid() or stat.S_ISLNK(found.st_mode):
            return
        for name in os.listdir(path) if stat.S_ISDIR(found.st_mode) else ():
            _make_private(os.path.join(path, name))
        os.chmod(path, stat.S_IMODE(found.st_mode) & ~0o077)


def cache_file(kind: str, cluster: str) -> str:
    from urllib.parse import quote

    return os.path.join(cache_folder(), f"{kind}-{quote(cluster, safe='')}.json")


def size_of(path: str, enough: float, seconds: float = 3) -> float:
    """The MiB in a file or a folder, at least: counting stops at `enough`, or when the time is up."""
    total, deadline = os.path.getsize(path) if os.path.isfile(path) else 0, time.monotonic() + seconds
    for folder, _, names in os.walk(path):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.path.getsize(os.path.join(folder, name))
            if total / 2**20 > enough or time.monotonic() > deadline:
                return total / 2**20
    return total / 2**20


def is_script(path: str) -> bool:
    """Whether sbatch should be given this file itself."""
    return (os.path.isfile(path) and path.endswith((".sh", ".sbatch", ".slurm", ".job"))) or has_directives(path)


def has_directives(path: str) -> bool:
    """Whether the path names a file with an #SBATCH line."""
    try:
        data = read_bytes(path, 2**22, "it") if os.path.isfile(path) else b""
    except InputError:
        return False
    return b"\n#SBATCH" in b"\n" + data.replace(b"\r", b"\n")
