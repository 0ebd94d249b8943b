"""A job's body, followed once for all the rules."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from gputui.lint.body.job import allocation_of, shell_of
from gputui.lint.body.steps import FILE_TOOLS, Step, does_work, step_of
from gputui.lint.setting import JobSetting
from gputui.lint.shell.read import read_body
from gputui.model.findings import Finding


class Body:
    def __init__(self, text: str, setting: JobSetting, first_line: int = 1) -> None:
        self.text, self.setting, self.request, self.resources = text, setting, setting.request, setting.resources
        allocation = allocation_of(setting)
        self.layout, self.asked_gpus, self.nodes_are_sure = allocation
        self.commands, self.scripts, self.faults, self.gaps = read_body(text, shell_of(setting, allocation), first_line)
        self.steps = [
            step_of(command, setting, allocation)
            for command in self.commands
            if does_work(command)
            and command.name not in FILE_TOOLS
            and not (command.in_substitution and any(word.text == "-c" for word in command.words[1:2]))
        ]
        self._mentioned: dict[str, bool] = {}

    def mentions(self, pattern: str) -> bool:
        """Anywhere in the script, comments included."""
        if pattern not in self._mentioned:
            self._mentioned[pattern] = bool(re.search(pattern, self.text))
        return self._mentioned[pattern]

    @cached_property
    def is_whole(self) -> bool:
        """Whether every part of the text could be followed."""
        return not any(gap.kind in ("unparsed", "limit") for gap in self.gaps)

    @cached_property
    def may_start_workers_unseen(self) -> bool:
        """On the other nodes: through Ray, or in a file that is named for it."""
        sourced = (command.words[-1].name for command in self.commands if command.name in ("source", "."))
        return self.mentions(r"(?i)(?<![a-z])ray(?![a-z])") or any(re.search("start|launch", name) for name in sourced)

    @property
    def is_login_shell(self) -> bool:
        """It reads the user's profile, which may set up anything."""
        return bool(re.match(r"#!.*\s(-[a-z]*[li]|--login)", self.text))

    def runs_beside_others(self, step: Step) -> bool:
        """A job's only step goes to the background just so that a trap can run."""
        return step.command.background and (self.main_steps != [step] or step.command.repeats)

    @property
    def is_for_this_cluster(self) -> bool:
        return bool(self.setting.verdict and self.setting.verdict.fits)

    @cached_property
    def main_steps(self) -> list[Step]:
        """Those of the weightiest kind that the script has. The others prepare, or tidy up."""
        kinds: tuple[Callable[[Step], object], ...] = (
            lambda step: step.launch,
            lambda step: step.starter and step.is_python,
            lambda step: step.starter,
            lambda step: step.is_python,
        )
        steps = [step for step in self.steps if not step.is_probe] or self.steps
        return next(filter(None, (list(filter(kind, steps)) for kind in kinds)), steps)


StepRule = Callable[[Body, Step], Iterator[Finding]]


def for_each_step(rule: StepRule) -> Callable[[Body], Iterator[Finding]]:
    """A branch may be meant for another size of job, so its fault counts only where no branch is free of one."""

    def on_the_body(body: Body) -> Iterator[Finding]:
        found = {step.command: list(rule(body, step)) for step in body.steps}
        is_unavoidable = all(found[step.command] for step in body.main_steps)
        for command, findings in found.items():
            if not command.conditional:
                yield from findings
            elif is_unavoidable:
                yield from (finding._replace(downgrade_to_warning=True) for finding in findings)

    return on_the_body
