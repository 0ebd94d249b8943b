"""The only place that starts a process: argv lists, no shell, a time limit, and no child left behind."""

import atexit
import contextlib
import functools
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

NOT_FOUND = 127
TIMED_OUT = 124
_PR_SET_PDEATHSIG = 1
_CHUNK = 2**18
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_JOB_CONTROL = (signal.SIGTSTP, signal.SIGCONT)
_FROM_KILL = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)

_children: set["subprocess.Popen[bytes]"] = set()
_starting = threading.RLock()


class Result(NamedTuple):
    program: str
    status: int
    out: str = ""
    err: str = ""
    was_signalled: bool = False  # we were told to end, as when the terminal hangs up, and passed that on

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        """The program's own words on why it failed."""
        lines = dict.fromkeys(line.strip() for line in (self.err.strip() or self.out[-300:]).splitlines())
        return " ".join(lines)[-600:].strip() or f"{self.program} ended with status {self.status}"


class BackgroundProcess:
    """A command that runs while the caller does other work."""

    def __init__(
        self, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None, folder: str | None = None
    ) -> None:
        self._result = Result(argv[0], NOT_FOUND, err=f"{argv[0]}: command not found")
        self._done = threading.Event()
        started = threading.Event()

        # Not in the main thread, where a signal could come between the child's start and its entry in _children.
        def run() -> None:
            try:
                child = _start(argv, env, folder)
            except (OSError, ValueError) as error:
                # A folder on the PATH that may not be read makes a missing program look forbidden.
                if not isinstance(error, FileNotFoundError) and is_on_path(argv[0], os.F_OK, env):
                    self._result = Result(argv[0], 126, err=f"{argv[0]}: {getattr(error, 'strerror', error)}")
                self._done.set()
                return
            finally:
                started.set()
            self._collect(child, timeout)

        threading.Thread(target=run, daemon=True).start()
        started.wait()  # or it would start only as the caller's work lets it

    def _collect(self, child: "subprocess.Popen[bytes]", timeout: float) -> None:
        program = self._result.program
        try:
            out, err = child.communicate(timeout=timeout)
            self._result = Result(program, child.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
        except subprocess.TimeoutExpired:
            _kill(child)
            self._result = Result(program, TIMED_OUT, err=f"{program} gave no answer within {timeout:g} s")
        finally:
            _children.discard(child)
            self._done.set()

    def done(self, within: float = 0) -> bool:
        return self._done.wait(within)

    def result(self) -> Result:
        self._done.wait()
        return self._result


class Stream:
    """A command whose lines are read as they come. It must end by itself when its input does, as at our death."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self._child = _start(argv, env, None, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
        _children.discard(self._child)  # a killed srun would leave a failed step in the job's record

    def lines(self) -> Iterator[str]:
        """All that it prints, errors too, until it ends."""
        assert self._child.stdout
        with self._child.stdout as printed:
            yield from (line.decode(errors="replace").rstrip("\n") for line in printed)
        self._child.wait()

    def close(self, patience: float) -> None:
        """Ends its input, and kills it if it has not gone after so many seconds. This does not wait."""
        assert self._child.stdin
        self._child.stdin.close()
        killer = threading.Timer(patience, self._kill)
        killer.daemon = True
        killer.start()

    def _kill(self) -> None:
        if self._child.poll() is None:
            _kill(self._child)


def _start(
    argv: Sequence[str],
    env: Mapping[str, str] | None,
    folder: str | None,
    stdin: int = subprocess.DEVNULL,
    stderr: int = subprocess.PIPE,
) -> "subprocess.Popen[bytes]":
    with _starting:
        # A session of its own, so that a site's wrapper script ends together with what it started.
        child = subprocess.Popen(
            argv, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=env, cwd=folder, start_new_session=True
        )
        _children.add(child)
    return child


def is_on_path(program: str, mode: int = os.X_OK, env: Mapping[str, str] | None = None) -> bool:
    """As `shutil.which`, whose import would hold the first queries back."""
    return any(os.access(os.path.join(folder, program), mode) for folder in os.get_exec_path(env))


def run(argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None, folder: str | None = None) -> Result:
    return BackgroundProcess(argv, timeout, env, folder).result()


def feed(argv: Sequence[str], text: str) -> bool:
    """Gives a program its input, and tells whether it ended well. A clipboard tool may leave a server behind."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        quiet = subprocess.DEVNULL
        return not subprocess.run(argv, input=os.fsencode(text), stdout=quiet, stderr=quiet, timeout=2).returncode
    return False


def hand_over(argv: Sequence[str], env: Mapping[str, str] | None = None, *, overhear: bool = False) -> Result:
    """Gives the terminal to a program until it ends. With `overhear`, the start of its stderr is kept too."""
    child: subprocess.Popen[bytes] | None = None
    passed_on: list[int] = []

    def pass_on(number: int, _: object) -> None:
        passed_on.append(number)
        if child:
            child.send_signal(number)

    with signals_restored():
        for number in _FROM_KILL:  # before the start, or a signal at that moment would end us and not the child
            signal.signal(number, pass_on)
        try:
            stderr = subprocess.PIPE if overhear else None
            child = subprocess.Popen(argv, env=env, stderr=stderr, preexec_fn=_hanging_up_at_our_death())
        except OSError as error:
            return Result(argv[0], NOT_FOUND, err=f"{argv[0]}: error: {error.strerror}")
        for early in passed_on[:]:
            child.send_signal(early)
        for number in _FROM_THE_KEYBOARD:  # the child gets these too
            signal.signal(number, signal.SIG_IGN)
        for number in _JOB_CONTROL:  # we stop and go on together with it
            signal.signal(number, signal.SIG_DFL)
        heard = bytearray()
        relay = threading.Thread(target=_relay, args=(child, heard), daemon=True)
        relay.start()
        status = child.wait()
    relay.join(1)
    status = status if status >= 0 else 128 - status
    return Result(argv[0], status, err=heard.decode(errors="replace"), was_signalled=bool(passed_on))


def carry(argv: Sequence[str], env: Mapping[str, str], *, first: bytes, last_word: str) -> tuple[bool, str]:
    """Carries bytes between our standard streams and a program's, until it ends or says `last_word` on stderr.

    What it prints before `first` is held back. Returns whether that came, and all else that it said.
    The program may outlive us. It learns of our end only from the end of its input, and never by a broken pipe, on
    which Slurm 26.05's srun kills its step: so it holds the reading ends too, and we read on when our reader has gone.
    """
    (out, its_out), (err, its_err) = os.pipe(), os.pipe()
    child = subprocess.Popen(
        argv,
        env=env,
        stdin=subprocess.PIPE,
        stdout=its_out,
        stderr=its_err,
        pass_fds=(out, err),
        start_new_session=True,
    )
    os.close(its_out)
    os.close(its_err)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # ssh sends it as it leaves, and our input ends then too
    said, began = deque[bytes](maxlen=50), threading.Event()

    def send() -> None:
        assert child.stdin
        with contextlib.suppress(OSError), child.stdin:
            while chunk := os.read(0, _CHUNK):
                _write_all(child.stdin.fileno(), chunk)

    def receive() -> None:
        with open(out, "rb") as printed:
            while (chunk := printed.readline(_CHUNK)) and first not in chunk:
                said.append(chunk)
            chunk = chunk[chunk.find(first) :]
            while chunk:
                began.set()
                with contextlib.suppress(OSError):
                    _write_all(1, chunk)
                chunk = printed.read1(_CHUNK)

    receiver = threading.Thread(target=receive, daemon=True)
    receiver.start()
    threading.Thread(target=send, daemon=True).start()
    with open(err, "rb") as lines:
        for line in lines:
            said.append(line)
            if last_word.encode() in line:
                break
    receiver.join(1)  # for the last bytes
    return began.is_set(), b"".join(said).decode(errors="replace")


def _write_all(target: int, data: bytes) -> None:
    while data:
        data = data[os.write(target, data) :]


def _hanging_up_at_our_death() -> Callable[[], object] | None:
    """What a child runs to get SIGHUP when we die. An orphaned salloc would wait on, and then take the GPU."""
    import ctypes  # at the top it would hold every command's queries back

    prctl = getattr(ctypes.CDLL(None), "prctl", None)  # only Linux has it
    return functools.partial(prctl, _PR_SET_PDEATHSIG, int(signal.SIGHUP)) if prctl else None


def pass_terminal_to_parent() -> None:
    with contextlib.suppress(OSError):  # there is no terminal, or the parent has another
        if os.tcgetpgrp(0) == os.getpgrp():
            os.tcsetpgrp(0, os.getpgid(os.getppid()))


@contextlib.contextmanager
def signals_restored() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in (*_FROM_THE_KEYBOARD, *_JOB_CONTROL, *_FROM_KILL)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _relay(child: "subprocess.Popen[bytes]", heard: bytearray) -> None:
    while child.stderr and (chunk := os.read(child.stderr.fileno(), 4096)):
        heard += chunk[: max(0, 8192 - len(heard))]
        with contextlib.suppress(OSError):
            os.write(2, chunk)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(1)


@atexit.register
def end_all() -> None:
    """Kills the children that still run."""
    _starting.acquire()  # for good: we are about to exit
    for child in list(_children):
        _kill(child)
