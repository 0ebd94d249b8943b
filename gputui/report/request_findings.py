"""The words for what the sequencing of a request has to tell."""

import shlex

from gputui.lint.guidance import gpus_come_with_node, unlike_cards
from gputui.model import format
from gputui.report.phrases import Wordings

WORDINGS: Wordings = {
    "no-slurm-here": lambda: "there is no Slurm on this machine to judge it against",
    "has-foreign-directives": lambda: "it has #PBS or #BSUB lines",
    "site-may-refuse": lambda options: f"the site may refuse {format.listed(options)}",
    "mend-refusals": lambda tool: f"Mend what {tool} refuses",
    "once-mended": lambda starts: "then it starts now" if starts else "then it waits",
    "use-this-value": lambda fault, change: f"{format.ended(fault)} {change}",
    "gpus-come-with-node": gpus_come_with_node,
    "unlike-cards": unlike_cards,
    "gpu-count-unknown": lambda asked, nodes: (
        f"you ask for {asked} GPUs, and get all of those on {format.count(nodes, 'node')}, which may be fewer: "
        "Slurm is not told their number. See the site's documentation, and set --nodes"
    ),
    "runs-on-login-node": lambda shell, script: (
        f"with {shell} the script runs here, on the login node, and its #SBATCH lines are only comments. "
        f"Submit it: sbatch {shlex.quote(script)}"
    ),
    "only-time-signals": lambda partition: f"jobs in {partition} are not preempted, so only the time limit signals it",
    "sweep-unused": lambda name: f"every task runs the same: add {{{name}}} to the program, as in --{name} {{{name}}}",
    "sweep-missing": lambda name: f"no sweep is called {name}, so the program gets {{{name}}} as it stands",
    "sweep-no-range": lambda value, first, last: f"{value} is one value; a range is written {first}..{last}",
    "sweep-in-part": lambda tasks, combinations: f"--array runs only {tasks:,} of the {combinations:,} combinations",
    "sweep-too-large": lambda combinations: (
        f"the sweep needs {combinations:,} tasks, and a shorter --array leaves some out; split it into smaller sweeps"
    ),
    "no-jupyter": lambda venv, flag: (
        f"JupyterLab is not {f'in {venv} or ' if venv else ''}on your PATH; "
        + (f"add {flag}, which has it" if flag else "run `pip install jupyterlab` in a venv, or load its module")
    ),
    "too-much-to-stage": lambda folder, size, allowed, rule: (
        f"{folder} has at least {format.size(size)}, "
        f"and the job may use {format.size(allowed)} of scratch (the site's rule: {rule})"
    ),
}
