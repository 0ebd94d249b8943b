"""Where gputui's words end and those of the user's program begin. This runs before the queries, so it imports late."""

import os
from typing import NamedTuple

from gputui.cli.usage import COMMANDS, FLAGS

HELP, VERSION, CLUSTERS = ("--help", "-h"), ("--version", "-V"), ("--clusters", "--cluster")


def flag_in(word: str) -> str | None:
    """The name of the flag, if gputui itself reads this word."""
    name = "-M" if word.startswith("-M") else word.partition("=")[0]
    return name if name in (*FLAGS, *HELP, *VERSION, *CLUSTERS, "-M") else None


def flags_anywhere(command: str) -> tuple[str, ...]:
    """check runs no program, so its own flags may follow one."""
    return COMMANDS[command].flags if command == "check" else ()


class Boundary(NamedTuple):
    at: int  # the index of `--` or of the program's name, or else the end
    note: str = ""  # about flags that the user may have meant for the other side


def boundary_of(command: str, words: list[str]) -> Boundary:
    """A batch script is no program: flags may follow it. Nor is a program looked for where no flag could follow."""
    end = words.index("--") if "--" in words else len(words)
    flags = {at: flag for at in range(end) if (flag := flag_in(words[at])) and flag not in flags_anywhere(command)}
    if "OPTIONS" not in COMMANDS[command].arguments:
        return Boundary(end)
    tool = ""
    for at, word in enumerate(words[: max(flags, default=0)]):
        if word.startswith("-") or (at and _takes_value(words[at - 1], tool)):
            continue
        if not tool and word in ("salloc", "sbatch", "srun"):
            tool = word
            continue
        later = ", ".join(dict.fromkeys(flag for place, flag in flags.items() if place > at))
        passed_on = Boundary(at, f"{word} gets {later}, like every word after its name; gputui's flags go before it")
        if tool in ("salloc", "srun"):
            return passed_on
        if command == "check":
            break
        if not os.path.isfile(word):  # the screen takes only files, and a word with blanks is a pasted line
            return passed_on if command == "build" and len(word.split()) == 1 else Boundary(end)
        from gputui.host.files import has_directives, is_script

        if not is_script(word):
            return passed_on
        if not has_directives(word):
            return Boundary(end, f"gputui takes {later} for itself; for {word} to get it, write -- before {word}")
        break
    return Boundary(end)


def _takes_value(word: str, tool: str) -> bool:
    """Whether the next word belongs to this one. An option that Slurm lacks may be a plugin's, and most of those do."""
    if not word.startswith("-") or "=" in word:
        return False
    if flag_in(word):
        return bool(FLAGS[word].value) if word in FLAGS else word in (*CLUSTERS, "-M")
    from gputui.syntax.options import options_of

    known = options_of("srun") | options_of("salloc") | options_of("srun" if tool == "srun" else "sbatch")
    if word.startswith("--"):
        name = word[2:]
        matches = [known[name]] if name in known else [known[full] for full in known if full.startswith(name)]
        return all(option.value == "=" for option in matches)
    values = {option.short: option.value for option in known.values()}
    for at, letter in enumerate(word[1:], 2):
        if values.get(letter):
            return values[letter] == "=" and at == len(word)
    return False
