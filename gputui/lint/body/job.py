"""A job's body: its commands, read once for all the rules."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from gputui.lint.body.runs import ProgramRun, is_a_run, run_of
from gputui.lint.environment import JobContext
from gputui.lint.shell.commands import JobShell, Symbol, Trace
from gputui.lint.shell.reader import trace_commands
from gputui.model.findings import Finding
from gputui.syntax.resources import Resources
from gputui.syntax.script import is_shell_script
from gputui.verdict.layout import Layout, layout_of

SPOOL = "/var/spool/slurmd"  # it stands for the site's own folder
SPOOLED_SCRIPT = f"{SPOOL}/job0/slurm_script"
_ALWAYS_SET = ("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_JOB_NAME")
_OF_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task", "ntasks-per-node", "cpus-per-task")
_PLACES = ("HOME", "USER", "SCRATCH", "WORK")


def _layout_of(context: JobContext) -> Layout:
    """The job's nodes, tasks and GPUs, with all the GPUs of a node that it gets whole."""
    resources = context.resources
    layout = layout_of(resources, context.verdict)
    if "ntasks" not in context.request and resources.tasks_per_node:  # which may follow from the GPUs
        return layout._replace(tasks=layout.nodes * resources.tasks_per_node)
    return layout


def _asked_gpus(resources: Resources, nodes: int) -> int:
    """The whole GPUs that the job asks for on each node."""
    if not resources.gpu or resources.gpu.name != "gpu":
        return 0
    return layout_of(resources._replace(exclusive=None, min_nodes=nodes)).gpus_per_node or 0


def _nodes_are_sure(resources: Resources) -> bool:
    """Whether Slurm has no choice in the number of nodes."""
    if resources.min_nodes:
        return resources.min_nodes == resources.max_nodes
    tasks_may_spread = resources.tasks > 1 and not resources.tasks_per_node
    return not tasks_may_spread and not (resources.gpu and resources.gpu.per_job > 1)


def _shell_of(context: JobContext, layout: Layout) -> JobShell:
    """What the batch shell knows when it starts."""
    request, (nodes, tasks, gpus) = context.request, layout
    variables: dict[str, str | Symbol | None] = dict.fromkeys(_ALWAYS_SET, Symbol.SET)
    variables |= {
        f"SLURM_{name.upper().replace('-', '_')}": request.get(name) for name in _OF_OPTIONS if name in request
    }
    variables |= dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), str(nodes))
    variables |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), str(tasks))
    variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(gpus))) if gpus and gpus <= 64 else Symbol.SET
    if gpus:
        variables["SLURM_GPUS_ON_NODE"] = str(gpus)
    if "array" in request:
        variables |= dict.fromkeys(("SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"), Symbol.SET)
    if request.tool == "sbatch":
        variables |= dict.fromkeys(("0", "BASH_SOURCE"), SPOOLED_SCRIPT)
    folder = context.folder
    if folder:
        variables |= {name: context.variables[name] for name in _PLACES if name in context.variables}
        variables["SLURM_SUBMIT_DIR"] = folder
        moved = request.get("chdir") or ""
        folder = moved if moved.startswith("/") else f"{folder}/{moved}".rstrip("/")
    return JobShell(variables, nodes, gpus, folder=folder)


class JobBody:
    """The commands of a job, and what is known of the job. Every rule on commands takes one."""

    def __init__(self, text: str, context: JobContext, layout: Layout, trace: Trace) -> None:
        self.text, self.context, self.layout = text, context, layout
        self.request, self.resources = context.request, context.resources
        self.asked_gpus = _asked_gpus(self.resources, layout.nodes)
        self.nodes_are_sure = _nodes_are_sure(self.resources)
        self.commands, self.scripts, self.mistakes, self.gaps = trace
        self.runs = [run_of(command, context, layout) for command in self.commands if is_a_run(command)]
        self._mentioned: dict[str, bool] = {}

    def without_switched(self) -> "JobBody":
        """The same body, were every command that may be switched off left out."""
        kept = [command for command in self.commands if not command.may_be_off]
        if len(kept) == len(self.commands):
            return self
        return JobBody(self.text, self.context, self.layout, Trace(kept, self.scripts, self.mistakes, self.gaps))

    @property
    def runs_a_written_script(self) -> bool:
        """Whether some of its work is in a shell script that it writes itself, and which is not followed."""
        written = {
            inner.path.name for inner in self.scripts if inner.path and is_shell_script(inner.text.text.split("\n"))
        }
        commands = (run.command for run in self.runs)
        programs = (command.words[:2] if command.name in ("bash", "sh") else command.words[:1] for command in commands)
        return bool(written) and any(word.name in written for words in programs for word in words)

    def mentions(self, pattern: str) -> bool:
        """Whether the pattern is anywhere in the script, comments included."""
        if pattern not in self._mentioned:
            self._mentioned[pattern] = bool(re.search(pattern, self.text))
        return self._mentioned[pattern]

    @cached_property
    def is_whole(self) -> bool:
        """Whether every part of the text could be followed."""
        return not any(gap.kind in ("unparsed", "limit") for gap in self.gaps)

    @cached_property
    def may_start_workers_unseen(self) -> bool:
        """Whether it may start workers on other nodes through Ray, or in a sourced file that is named for it."""
        sourced = (command.words[-1].name for command in self.commands if command.name in ("source", "."))
        return self.mentions(r"(?i)(?<![a-z])ray(?![a-z])") or any(re.search("start|launch", name) for name in sourced)

    @property
    def is_login_shell(self) -> bool:
        """Whether its #! line reads the user's profile, which may set up anything."""
        return bool(re.match(r"#!.*\s(-[a-z]*[li]|--login)", self.text))

    def gpus_for(self, run: ProgramRun) -> int:
        """The GPUs that a run has on all the nodes; 0 where that is not known."""
        return (run.gpus or 0) * self.layout.nodes

    def runs_beside_others(self, run: ProgramRun) -> bool:
        """Whether it is one of several runs at once. An only run goes to the background just so that a trap can run."""
        return run.command.background and not self.is_only_main(run)

    def is_only_main(self, run: ProgramRun) -> bool:
        """Whether it is the job's one main run, and starts only once."""
        return self.main_runs == [run] and not run.command.repeats

    @property
    def is_for_this_cluster(self) -> bool:
        return bool(self.context.verdict and self.context.verdict.fits)

    @cached_property
    def main_runs(self) -> list[ProgramRun]:
        """The runs of the weightiest kind that the script has. The others prepare, or tidy up."""
        kinds: tuple[Callable[[ProgramRun], object], ...] = (
            lambda run: run.launch,
            lambda run: run.starter and run.is_python,
            lambda run: run.starter,
            lambda run: run.is_python,
        )
        runs = [run for run in self.runs if not run.is_probe] or self.runs
        return next(filter(None, (list(filter(kind, runs)) for kind in kinds)), runs)


def read_body(text: str, context: JobContext, first_line: int = 1) -> JobBody:
    layout = _layout_of(context)
    return JobBody(text, context, layout, trace_commands(text, _shell_of(context, layout), first_line))


RunRule = Callable[[JobBody, ProgramRun], Iterator[Finding]]


def for_each_run(rule: RunRule) -> Callable[[JobBody], Iterator[Finding]]:
    """Makes a rule on the body from a rule on one run.

    A branch may be meant for another size of job, so its fault counts only where no branch is free of one.
    """

    def on_the_body(body: JobBody) -> Iterator[Finding]:
        found = {run.command: list(rule(body, run)) for run in body.runs}
        is_unavoidable = all(found[run.command] for run in body.main_runs)
        for command, findings in found.items():
            if not command.conditional:
                yield from findings
            elif is_unavoidable:
                yield from (finding._replace(downgrade_to_warning=True) for finding in findings)

    return on_the_body
