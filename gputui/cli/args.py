"""One call of gputui: its own flags, taken out from among Slurm's, and the queries that are already under way."""

import os
from typing import NamedTuple

from gputui.cli.program import CLUSTERS, boundary_of, flags_anywhere
from gputui.cli.usage import COMMANDS, FLAGS
from gputui.model.errors import InputError
from gputui.slurm.cluster_source import ClusterSource, has_slurm
from gputui.slurm.queries import QueryBatch


class CliArgs(NamedTuple):
    flags: dict[str, list[str]]
    words: list[str]  # all else: Slurm's options, scripts, job ids
    origin: ClusterSource
    batch: QueryBatch | None
    note: str = ""  # about words that may not have gone where the user meant them to

    def value(self, flag: str) -> str:
        return self.flags.get(flag, [""])[-1]

    def arguments(self, most: int | None = None) -> list[str]:
        """For the commands that take none of Slurm's options."""
        for at, word in enumerate(self.words):
            if word.startswith("-") or (most is not None and at >= most):
                raise InputError(f"this command does not take {word}; see its --help")
        return self.words


def read_args(command: str, words: list[str]) -> CliArgs:
    flags: dict[str, list[str]] = {}
    others: list[str] = []
    cluster = os.environ.get("SLURM_CLUSTERS")
    takes_program = any(part in COMMANDS[command].arguments for part in ("OPTIONS", "PROGRAM"))
    boundary = boundary_of(command, words)
    ahead = words[::-1]
    while ahead:
        word = ahead.pop()
        name, equals, value = word.partition("=")
        if word == "--":
            others += [word, *ahead[::-1]] if takes_program else ahead[::-1]
            break
        if len(words) - len(ahead) > boundary.at and name not in flags_anywhere(command):
            others.append(word)
            continue
        if word.startswith("-M"):
            name, equals, value = "--clusters", word[2:], word[2:]
        if name not in FLAGS and name not in CLUSTERS:
            others.append(word)
            continue
        if name in FLAGS and name not in COMMANDS[command].flags:
            raise InputError(f"{name} does not go with `gputui{f' {command}'.rstrip()}`; see its --help")
        wanted = FLAGS[name].value if name in FLAGS else "NAME"
        if wanted and not equals and ahead and not ahead[-1].startswith("--"):
            value = ahead.pop()
        if bool(wanted) != bool(value):
            raise InputError(f"{name} needs a value: {name} {wanted}" if wanted else f"{name} takes no value")
        if name in FLAGS:
            flags.setdefault(name, []).append(value)
        else:
            cluster = value
            if command == "check":
                others.insert(0, f"--clusters={value}")
    if "--demo" in flags and "--from" in flags:
        raise InputError("give --demo or --from, not both")
    several = bool(cluster and ("," in cluster or cluster == "all"))
    if several and command != "check":
        raise InputError(f"gputui reads one cluster at a time, not {cluster}; name one with -M")
    demo = "--demo" in flags or (not command and "--from" not in flags and not has_slurm())
    origin = ClusterSource(flags["--from"][-1] if "--from" in flags else None, demo, None if several else cluster)
    reads_cluster = command not in ("doctor", "completion", "shell") and "--log" not in flags
    batch = origin.ask(for_screen=not command) if reads_cluster else None
    return CliArgs(flags, others, origin, batch, boundary.note)
