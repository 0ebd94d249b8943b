"""Takes gputui's own flags out from among Slurm's options and a program's arguments, and starts Slurm's queries."""

import os
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from gputui.cli.usage import COMMANDS, FLAGS, HELP, VERSION
from gputui.host.files import has_directives, is_script
from gputui.model.errors import InputError
from gputui.slurm.cluster_source import ClusterSource, has_slurm
from gputui.slurm.queries import SLOW, QueryBatch

_TOOLS = ("salloc", "sbatch", "srun")
_CLUSTERS = ("--clusters", "--cluster")
_WITH_A_MODEL = ("--for", "--batch-size", "--tokens", "--no-recompute")
_OF_MANY_PROGRAMS = (*_WITH_A_MODEL, "--port", "--editor", "--config")


class CliArgs(NamedTuple):
    flags: dict[str, list[str]]  # each flag's values, in the order given
    words: list[str]  # all else: Slurm's options, scripts, job ids
    origin: ClusterSource
    batch: QueryBatch | None
    note: str = ""  # about words that may not have gone where the user meant them to

    def value(self, flag: str) -> str:
        """The flag's last value, or "" if it was not given."""
        return self.flags.get(flag, [""])[-1]

    def arguments(self, most: int | None = None) -> list[str]:
        """The words of a command that takes none of Slurm's options. An option, or one word too many, is an error."""
        for at, word in enumerate(self.words):
            if word.startswith("-") or (most is not None and at >= most):
                raise InputError(f"this command does not take {word}; see its --help")
        return self.words


class ProgramStart(NamedTuple):
    """Where gputui's words end, and those of the user's program begin."""

    at: int  # the index of `--` or of the program's name, or else the end
    note: str = ""  # about flags that the user may have meant for the other side


def read_args(command: str, words: list[str]) -> CliArgs:
    """Reads the words that follow the command's name, and starts the queries that the command needs."""
    if not command and words and _is_unknown(words[0]):
        from gputui.cli.unknown import unknown_word  # it would hold every start's queries back

        raise unknown_word(words[0], stands_first=True)
    flags: dict[str, list[str]] = {}
    others: list[str] = []
    cluster = os.environ.get("SLURM_CLUSTERS")
    program = program_start(command, words)
    for name, value in _flags_and_words(command, words, program.at):
        if name is None:
            others.append(value)
        elif name in FLAGS:
            flags.setdefault(name, []).append(value)
        else:
            cluster = value
            if command == "check":  # it is part of the request
                others.insert(0, f"--clusters={value}")
    origin = _origin(command, flags, cluster)
    reads_cluster = COMMANDS[command].reads_cluster and "--log" not in flags and command != "jobs"  # it polls
    # These launch nothing, and ask again before they say no. A repair changes a file, so it rests on no cache either.
    only_tells = command in ("check", "why") and not flags.keys() & {"--diff", "--fix"}
    batch = (
        origin.ask(for_screen=not command, recalls=SLOW if only_tells or not command else ()) if reads_cluster else None
    )
    return CliArgs(flags, others, origin, batch, program.note)


def _is_unknown(word: str) -> bool:
    """Whether the first word is no option, pasted line, command of Slurm's or file."""
    return not (word.startswith("-") or len(word.split()) != 1 or word in _TOOLS or os.path.lexists(word))


def _flags_and_words(command: str, words: list[str], program_at: int) -> Iterator[tuple[str | None, str]]:
    """Each of gputui's flags with its value, and each other word with None."""
    ahead = words[::-1]
    while ahead and ahead[-1] != "--":
        is_the_programs = len(words) - len(ahead) >= program_at
        word = ahead.pop()
        name, equals, value = ("--clusters", word[2:], word[2:]) if word.startswith("-M") else word.partition("=")
        is_ours = name in (_flags_anywhere(command) if is_the_programs else (*FLAGS, *_CLUSTERS))
        if not is_ours or _is_the_scripts(command, words, len(words) - len(ahead) - 1):
            yield None, word
            continue
        if _value_name(name) and not equals and ahead and not ahead[-1].startswith("--"):
            value = ahead.pop()
        _check_flag(command, name, value)
        yield name, value
    rest = ahead[::-1] if COMMANDS[command].takes_program else ahead[-2::-1]
    yield from ((None, word) for word in rest)


def _is_the_scripts(command: str, words: list[str], at: int) -> bool:
    """Whether a flag such as --batch-size, which many programs have too, follows a script and goes with no --model."""
    if (flag := words[at].partition("=")[0]) not in _OF_MANY_PROGRAMS or not COMMANDS[command].takes_slurm_options:
        return False
    has_model = any(word.partition("=")[0] == "--model" for word in takewhile("--".__ne__, words))
    return not (has_model and flag in _WITH_A_MODEL) and _first_argument(words[:at])[1] is not None


def _value_name(flag: str) -> str:
    return FLAGS[flag].value if flag in FLAGS else "NAME"


def _check_flag(command: str, name: str, value: str) -> None:
    if name in FLAGS and name not in COMMANDS[command].flags:
        raise InputError(f"{name} does not go with `gputui{f' {command}'.rstrip()}`; see its --help")
    wanted = _value_name(name)
    if wanted and not value:
        raise InputError(f"{name} needs a value: {name} {wanted}")
    if value and not wanted:
        raise InputError(f"{name} takes no value")


def _origin(command: str, flags: dict[str, list[str]], cluster: str | None) -> ClusterSource:
    if "--demo" in flags and "--from" in flags:
        raise InputError("give --demo or --from, not both")
    if cluster and ("," in cluster or cluster == "all"):
        if command != "check":
            raise InputError(f"gputui reads one cluster at a time, not {cluster}; name one with -M")
        cluster = None
    if "--from" in flags:
        return ClusterSource(flags["--from"][-1], cluster=cluster)
    return ClusterSource(demo="--demo" in flags or (not command and not has_slurm()), cluster=cluster)


def program_start(command: str, words: list[str]) -> ProgramStart:
    """Finds the user's program. A batch script is none, so gputui's flags may follow it.

    A program is looked for only before the last of gputui's flags, since after that it makes no difference.
    """
    end = words.index("--") if "--" in words else len(words)
    if not COMMANDS[command].takes_slurm_options:
        return ProgramStart(end)
    flags = {at: flag for at in range(end) if (flag := _flag_in(words[at])) and flag not in _flags_anywhere(command)}
    flags = {at: flag for at, flag in flags.items() if not _is_the_scripts(command, words, at)}
    tool, at = _first_argument(words[: max(flags, default=0)])
    if at is None:
        return ProgramStart(end)
    word, later = words[at], ", ".join(dict.fromkeys(flag for place, flag in flags.items() if place > at))
    if tool in ("salloc", "srun") or _is_program(command, word):
        return ProgramStart(at, f"{word} gets {later}, like every word after its name; gputui's flags go before it")
    if command != "check" and os.path.isfile(word) and ("--model" in later or not has_directives(word)):
        return ProgramStart(end, f"gputui takes {later} for itself; for {word} to get it, write -- before {word}")
    return ProgramStart(end)


def _flag_in(word: str) -> str | None:
    """The name of the flag, if gputui itself reads this word."""
    name = "-M" if word.startswith("-M") else word.partition("=")[0]
    return name if name in (*FLAGS, *HELP, *VERSION, *_CLUSTERS, "-M") else None


def _flags_anywhere(command: str) -> tuple[str, ...]:
    """The flags that may follow a program. check runs no program, so all of its own may."""
    return COMMANDS[command].flags if command == "check" else ()


def _first_argument(words: list[str]) -> tuple[str, int | None]:
    """The Slurm command that the words name, if any, and the index of the first word that belongs to no option."""
    tool = ""
    for at, word in enumerate(words):
        if word.startswith("-") or (at and _takes_value(words[at - 1], tool)):
            continue
        if tool or word not in _TOOLS:
            return tool, at
        tool = word
    return tool, None


def _is_program(command: str, word: str) -> bool:
    if command == "check":
        return False
    if os.path.isfile(word):
        return not is_script(word)
    return command == "build" and len(word.split()) == 1  # the screen takes only files; blanks make a pasted line


def _takes_value(word: str, tool: str) -> bool:
    """Whether the next word belongs to this one. An option that Slurm lacks may be a plugin's, and most of those do."""
    if not word.startswith("-") or "=" in word:
        return False
    if _flag_in(word):
        return bool(FLAGS[word].value) if word in FLAGS else word in (*_CLUSTERS, "-M")
    from gputui.syntax.options import options_of  # seldom needed, and the queries have yet to start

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
