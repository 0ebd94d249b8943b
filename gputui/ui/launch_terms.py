"""What the confirmation says of a launch: what runs, where and for how long, and what to mind."""

import os
from collections.abc import Iterator, Sequence

from rich.text import Text

from gputui.flow.build import Build
from gputui.host.python_envs import Workspace
from gputui.lint.guidance import estimate_cost
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.report import kept, summary
from gputui.report.job_rows import ENDS_UNUSED
from gputui.scripts.commands import program_text
from gputui.scripts.option_values import text_of
from gputui.scripts.sweep import task_count
from gputui.syntax.options import inherited_options
from gputui.ui.form.draft import Draft
from gputui.ui.form.hints import SITE_REMARKS
from gputui.ui.form.opening import wrap_warning
from gputui.ui.new_tab.verdict_panel import command_lines
from gputui.ui.text import URGENT, hanging, text


class LaunchTerms:
    """The words for one draft. Raises InputError where no script can be made, so that no key confirms one."""

    def __init__(self, draft: Draft, workspace: Workspace) -> None:
        self.draft, self._facts = draft, list(_facts(draft, workspace))
        findings = draft.build.findings()
        self.question, terms = _question_and_terms(draft)
        self.warnings = [*filter(None, [wrap_warning(draft)]), *_warnings(draft, findings)]
        self.points = [*_site_remarks(findings), *terms, *_cost_and_files(draft.build, findings)]

    def rows(self, width: int, bad_news: str, twin: str) -> list[Text]:
        """`twin` is the job that the same command has made already. The warnings come first, to stay in view."""
        rows = []
        for warning in filter(None, (bad_news, *self.warnings)):
            rows += hanging(("! ", URGENT), warning, width, URGENT)
        rows.append(text())
        for label, words, style in self._facts:
            rows += hanging((f"{label:<8}", "dim"), words, width, style)
        rows += [text(), *command_lines(self.draft, width, 4), text()]
        for point in filter(None, (twin and f"You submitted the same command as job {twin}.", *self.points)):
            rows += hanging(("· ", "dim"), point, width)
        return rows


def _facts(draft: Draft, workspace: Workspace) -> Iterator[tuple[str, str, str]]:
    """The label, the words and the style of each row that says what is about to run."""
    build, options = draft.build, draft.build.choices.script_options
    program = program_text(build.request.program) if draft.run != "shell" or not draft.opened else ""
    if program:
        yield "Program", program, "bold"
    if options and options.sweeps:
        yield "For", text_of(options, "sweeps"), "bold"
    if program or options:
        yield "Env", _environment(build, workspace), ""
    yield "Folder", os.path.abspath(build.request.get("chdir") or "") if build.login_node.folder else "unknown", ""
    minutes = build.assessment.verdict.minutes
    limit = format.duration(minutes) if minutes else "the cluster's limit"
    if build.assessment.runs > 1:
        limit += f" in each of {build.assessment.runs} runs"
    if _is_time_the_default(build):
        yield "Time", f"{limit}, which is only the default. The job is ended then.", "bold"
    else:
        yield "Time", f"{limit} at most", ""


def _environment(build: Build, workspace: Workspace) -> str:
    if options := build.choices.script_options:
        others = (f"{name} {text_of(options, name)}" for name in ("modules", "apptainer") if getattr(options, name))
        if chosen := ", ".join(filter(None, (workspace.name_of(options), *others))):
            return chosen
    variables = build.login_node.variables
    active = variables.get("VIRTUAL_ENV") or variables.get("CONDA_DEFAULT_ENV")
    inherited = f"this terminal's ({active or 'no venv or conda is active'})"
    if "export" in build.request:
        inherited = f"what --export={build.request.get('export')} passes on"
    is_own_script = build.request.tool == "sbatch" and not options
    return f"what the script sets up, over {inherited}" if is_own_script else inherited


def _is_time_the_default(build: Build) -> bool:
    """Whether neither the user, nor their script or environment, gave a time."""
    request, login_node = build.choices.request, build.login_node
    script = login_node.script_at(request.program[0]) if request.tool == "sbatch" and request.program else None
    given = (request, script.request if script else (), inherited_options(request.tool, login_node.variables))
    return not any("time" in options for options in given)


def _question_and_terms(draft: Draft) -> tuple[str, list[str]]:
    """The question, and what a newcomer needs to know before such a job starts."""
    options = draft.build.choices.script_options
    if draft.build.request.tool != "sbatch":
        return _of_interactive_job(draft)
    if options and options.jupyter:
        terms = [
            f"It holds {_what_it_holds(draft)} all that time, unless you cancel it.",
            "Its link shows on the Jobs tab.",
        ]
        return f"Start a notebook on {draft.its_node}?", terms
    if options and options.editor:
        return f"Hold a {'node' if draft.wants_no_gpu else 'GPU'} for your editor?", [
            ENDS_UNUSED,
            "The Jobs tab shows how to open it.",
        ]
    if options and options.sweeps:
        tasks = format.count(task_count(options.sweeps), "task")
        return f"Submit {tasks}?", ["Each runs unattended, with a log of its own."]
    return "Submit this job?", ["It runs unattended, and goes on when you log out."]


def _of_interactive_job(draft: Draft) -> tuple[str, list[str]]:
    if draft.build.request.program and not draft.opened:
        question, ending = f"Run this on {draft.its_node}?", "The end of the program"
    else:
        question, ending = f"Start a shell on {draft.its_node}?", "Typing `exit`"
    return question, [
        f"{ending} frees {_what_it_holds(draft)}.",
        *(kept.TERMS if draft.build.keeps else ["A dropped connection ends the job. tmux or sbatch avoids that."]),
        "While it waits, Ctrl-C withdraws the request.",
    ]


def _what_it_holds(draft: Draft) -> str:
    return "its CPUs" if draft.wants_no_gpu else "the GPU"


def _cost_and_files(build: Build, findings: Sequence[Finding]) -> Iterator[str]:
    if build.request.tool != "sbatch":
        return
    cost = estimate_cost(build.assessment.resources, build.assessment.verdict, build.assessment.runs)
    if cost and (cost.array_tasks > 1 or cost.gpu_hours >= 24):
        yield f"That is at most {format.count(cost.gpu_hours, 'GPU-hour')}."
    if build.needs_saving and build.script:
        yield f"The script is saved as {build.script_name} first."
    if any(finding.code == Code.MISSING_LOG_FOLDER for finding in findings):
        yield "The log's folder is made first."


def _site_remarks(findings: Sequence[Finding]) -> list[str]:
    remarks = (str(finding.message) for finding in findings if finding.code in SITE_REMARKS)
    return [format.ended(format.capitalised(remark)) for remark in remarks]


def _warnings(draft: Draft, findings: Sequence[Finding]) -> list[str]:
    verdict, warnings = draft.build.assessment.verdict, []
    if job := os.environ.get("SLURM_JOB_ID"):
        warnings.append(f"You are inside job {job} already. This is a second job, and the first keeps what it holds.")
    if verdict.outcome == "never":
        fix = ", and ^F fixes it" if draft.build.assessment.fixes else ""
        warnings.append(f"{summary.sentence(draft.reading.cluster, verdict)} Esc goes back{fix}.")
    told = {Code.MISSING_LOG_FOLDER, *(cause.code for cause in verdict.causes)}
    faults = [finding for finding in findings if finding.severity != "advice" and finding.code not in told]
    faults.sort(key=lambda fault: fault.severity != "error")
    return [*warnings, *(str(fault.message) for fault in faults[:3])]
