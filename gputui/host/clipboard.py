"""Copies text. Only a local tool can confirm that it arrived; the terminal never answers."""

import os

from gputui.host import process

_LOCAL_TOOLS = (
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--input"]),
    ("TERM_PROGRAM", ["pbcopy"]),
)


def copy(text: str) -> str:
    """Tries the local tools, and returns what to tell the user. The screen sends OSC 52 as well."""
    for variable, argv in _LOCAL_TOOLS:
        if os.environ.get(variable) and process.feed(argv, text):
            return "Copied to the clipboard."
    if os.environ.get("TMUX") and any(process.feed(["tmux", "load-buffer", *also, "-"], text) for also in (["-w"], [])):
        return "In tmux's buffer (prefix + ] pastes). Your clipboard may lack it; ^O prints."
    return "Sent to your terminal, which may ignore it. If pasting fails, ^O prints it."
