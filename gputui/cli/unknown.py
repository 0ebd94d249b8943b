"""The error for a word that is neither a command nor a file."""

from gputui.cli.usage import COMMANDS
from gputui.host.python_envs import read_workspace
from gputui.model.errors import InputError
from gputui.model.format import nearest


def unknown_word(word: str, *, stands_first: bool) -> InputError:
    meant = "a program goes after --; see `gputui --help`"
    if file := nearest(word, (program.path for program in read_workspace().programs)):
        meant = f"did you mean {file}?"
    elif stands_first and (command := nearest(word, COMMANDS)):
        meant = f"did you mean `gputui {command}`?"
    what = f"unknown command {word}, and no file has that name" if stands_first else f"there is no file {word}"
    return InputError(f"{what}; {meant}")
