"""Gives a job that gputui built back to the builder, as the choices that it was built from."""

import os
from dataclasses import replace
from typing import NamedTuple

from gputui.flow.build import named
from gputui.flow.load import ClusterReading
from gputui.flow.submissions import choices_of
from gputui.host import job_files, submitted
from gputui.jobs.retry import PastJob, for_the_builder
from gputui.jobs.rows import JobRow
from gputui.jobs.submission import PastSubmission
from gputui.jobs.sweep_values import values_of
from gputui.model.choices import UserChoices
from gputui.model.script_options import Sweep
from gputui.scripts.commands import program_text


class LoadedChoices(NamedTuple):
    choices: UserChoices
    doubts: tuple[str, ...]


def as_built(reading: ClusterReading, row: JobRow) -> LoadedChoices | None:
    """The choices for the same job from the present folder, or for one task of it. None if gputui did not build it."""
    record = submitted.record_of(reading.cluster.config.name, row.focus) if reading.origin.is_live else None
    if not record or not (choices := choices_of(reading, row.focus)):
        return None
    request = choices.request
    submission = PastSubmission(
        record.folder, request, script=program_text(request.program), variables=record.variables
    )
    past = PastJob(row, submission, os.environ, job_files)
    loaded, doubts = for_the_builder(past)
    choices = replace(choices, request=replace(loaded, program=request.program if loaded.program else ()))
    if row.id.task is not None:
        choices = _one_task(choices, row.id.task, reads_its_index=past.code.mentions("SLURM_ARRAY_TASK_ID"))
    unnamed = replace(choices, request=choices.request.edited({"job-name": None}))
    return LoadedChoices(unnamed if named(unnamed) == choices else choices, doubts)  # such a name follows the program


def _one_task(choices: UserChoices, task: int, *, reads_its_index: bool) -> UserChoices:
    """A sweep of only the task's values. As that is task 0, a program that reads its index keeps the whole sweep."""
    options = choices.script_options
    if not options or reads_its_index or not (values := values_of(options.sweeps, task)):
        return replace(choices, request=choices.request.edited({"array": str(task)}))
    options = options._replace(sweeps=tuple(Sweep(name, (value,)) for name, value in values.items()))
    return replace(choices, request=choices.request.edited({"array": None}), script_options=options)
