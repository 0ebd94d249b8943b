"""What a newcomer needs to know before a job starts."""

import os
from typing import NamedTuple

from gputui.lint.cost import estimate_cost
from gputui.model import format
from gputui.model.codes import Code
from gputui.report import kept, summary
from gputui.scripts.sweep import task_count
from gputui.ui.form.draft import Draft
from gputui.ui.form.hints import OF_THE_SITE


class Confirmation(NamedTuple):
    question: str
    points: list[str]
    warnings: list[str]


def confirmation_of(draft: Draft) -> Confirmation:
    """Raises InputError where no script can be made, so that Enter never confirms one."""
    build, verdict, options = draft.build, draft.build.assessment.verdict, draft.build.choices.script_options
    time = format.duration(verdict.minutes) if verdict.minutes else "its time limit"
    if build.request.tool != "sbatch":
        runs = bool(build.request.program and not draft.opened)
        question = "Run this on a GPU node?" if runs else "Start a shell on a GPU node?"
        points = [
            f"{'The end of the program' if runs else 'Typing `exit`'} frees the GPU. It is taken away after {time}."
        ]
        points += kept.TERMS if build.keeps else ["A dropped connection ends the job. tmux or sbatch avoids that."]
        points.append("While it waits, Ctrl-C withdraws the request.")
        return Confirmation(question, [*_of_the_site(draft), *points], _warnings(draft))
    question = "Submit this job?"
    points = [f"It runs unattended for up to {time}, and goes on when you log out."]
    if options and options.jupyter:
        question = "Start a notebook on a GPU node?"
        points = [f"It holds the GPU for {time}, or until you cancel it.", "Its link shows on the Jobs tab."]
    elif options and options.sweeps:
        question = f"Submit {format.count(task_count(options.sweeps), 'task')}?"
        points = [f"Each runs unattended for up to {time}, with a log of its own."]
    cost = estimate_cost(build.assessment.resources, verdict)
    if cost and (cost.array_tasks > 1 or cost.gpu_hours >= 24):
        points.append(f"That is at most {format.count(cost.gpu_hours, 'GPU-hour')}.")
    if build.needs_saving and build.script:
        points.append(f"The script is saved as {build.script_name} first.")
    if any(found.code == Code.MISSING_LOG_FOLDER for found in draft.findings()):
        points.append("The log's folder is made first.")
    return Confirmation(question, [*_of_the_site(draft), *points], _warnings(draft))


def _of_the_site(draft: Draft) -> list[str]:
    told = (str(found.message) for found in draft.findings() if found.code in OF_THE_SITE)
    return [format.ended(format.capitalised(sentence)) for sentence in told]


def _warnings(draft: Draft) -> list[str]:
    verdict, warnings = draft.build.assessment.verdict, []
    if job := os.environ.get("SLURM_JOB_ID"):
        warnings.append(f"You are inside job {job} already. This is a second job, and the first keeps what it holds.")
    if verdict.outcome == "never":
        fix = ", and ^F fixes it" if draft.build.assessment.fixes else ""
        warnings.append(f"{summary.sentence(draft.reading.cluster, verdict)} Esc goes back{fix}.")
    told = {Code.MISSING_LOG_FOLDER, *(cause.code for cause in verdict.causes)}
    faults = [fault for fault in draft.findings() if fault.severity != "advice" and fault.code not in told]
    faults.sort(key=lambda fault: fault.severity != "error")
    return [*warnings, *(str(fault.message) for fault in faults[:3])]
