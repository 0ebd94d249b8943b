"""The entry point. It imports next to nothing, so that --help is quick and an early Ctrl-C leaves no traceback."""

import os
import sys

from gputui.cli.usage import COMMANDS, help_or_version

LEFT = 130


def main() -> int:
    words = sys.argv[1:]
    command = _take_command(words)
    if len(words) == 1 and (text := help_or_version(command, words)):
        print(text)
        return 0
    try:
        from gputui.cli.dispatch import run

        return run(command, words)
    except KeyboardInterrupt:
        return LEFT


def _take_command(words: list[str]) -> str:
    """Removes the command's name from the words. It comes first, or after --demo or --from if no file is so named."""
    at = 0
    if words and words[0].partition("=")[0] in ("--demo", "--from"):
        at = 2 if words[0] == "--from" else 1
    word = words[at] if at < len(words) else ""
    return words.pop(at) if word and word in COMMANDS and not (at and os.path.isfile(word)) else ""


def console() -> None:
    """Runs `main`, and exits without taking the interpreter apart, which is a tenth of a short command's time."""
    status = main()
    if process := sys.modules.get("gputui.host.process"):
        process.end_all()
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 (contextlib is one more import)
            stream.flush()
        except OSError:
            pass
    os._exit(status)
