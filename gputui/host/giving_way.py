"""Long work in a thread gives way to a key press, which would take twice as long if they shared the interpreter."""

import threading
import time

_SECONDS_FOR_A_KEY = 0.05
_busy_until = 0.0


def key_pressed() -> None:
    global _busy_until
    _busy_until = time.monotonic() + _SECONDS_FOR_A_KEY


def give_way() -> None:
    """Sleeps while a key press is being handled, unless this is the main thread. Long loops call it."""
    while (rest := _busy_until - time.monotonic()) > 0 and threading.current_thread() is not threading.main_thread():
        time.sleep(rest)
