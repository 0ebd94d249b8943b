"""The words for what Slurm refuses in options and directives."""

from gputui.model import format
from gputui.report.phrases import Wordings
from gputui.syntax.typography import character_name


def _did_you_mean(option: str | None) -> str:
    return f"; did you mean --{option}?" if option else ""


WORDINGS: Wordings = {
    # One option
    "invalid-value": lambda option, problem: f"--{option}: {problem}",
    "respelt-value": lambda fault, spelling: f"{fault}. Write {spelling}",
    "option-ambiguous": lambda option, matches, tool: (
        f"--{option} is short for {format.listed((f'--{match}' for match in matches), 'or')}, so {tool} refuses it"
    ),
    "option-of-another-command": lambda option, tool: f"{tool} has no --{option}; another Slurm command has",
    "option-not-slurms": lambda option, guess: (
        f"--{option} is none of Slurm's own options, so it works only if a plugin of the site adds it"
        + _did_you_mean(guess)
    ),
    "option-unknown": lambda option, guess, tool: f"{tool} has no --{option} here and refuses it{_did_you_mean(guess)}",
    "option-with-one-dash": lambda option, tool: (
        f"-{option} needs two dashes: with one, {tool} reads it as -{option[0]}"
    ),
    "short-option-unknown": lambda letter, tool: f"{tool} has no -{letter} and refuses it",
    "short-option-with-equals": lambda letter: f"-{letter} takes no =: it becomes part of the value",
    "option-needs-value": lambda option: f"--{option} needs a value",
    "option-takes-no-value": lambda option: f"--{option} takes no value",
    "blank-beside-equals": lambda spelling: f"no blank may stand beside the =; write {spelling}",
    "variable-beats-script": lambda variable, value, beaten: (
        f"{variable}={value} in your environment beats {beaten}; unset it"
    ),
    "node-file-unseen": lambda path: f"the nodes in {path} cannot be seen",
    # Options together
    "rival-options": lambda first, second: f"only one of --{first} and --{second} is allowed",
    "rival-memory-options": lambda options: (
        f"only one of --{' and --'.join(options)} is allowed. Each is system RAM; none is VRAM"
    ),
    "rival-gres-flags": lambda flags: f"--gres-flags takes only one of {' and '.join(flags)}",
    "option-needs-gpu": lambda option: f"--{option} needs a GPU, and none is asked for",
    "gpus-typed-and-untyped": lambda: "GPUs are asked for both with a type and without one",
    "gpus-whole-and-shared": lambda: "a job takes whole GPUs or shares of one, not both",
    "time-min-over-time": lambda: "--time-min is longer than --time",
    "node-listed-and-excluded": lambda: "a node is both in --nodelist and in --exclude",
    "arbitrary-needs-nodes": lambda: "--distribution=arbitrary needs --nodelist, --nodefile or SLURM_HOSTFILE",
    "tasks-outnumber-places": lambda tasks, nodes, per_node: (
        f"{tasks} tasks do not go into {nodes} x {per_node} per node"
    ),
    "tasks-per-gpu-needs-count": lambda: "--ntasks-per-gpu needs --ntasks or a number of GPUs",
    "gpus-per-task-needs-count": lambda: "--gpus-per-task needs --ntasks or --gpus",
    "gpus-per-socket-needs-sockets": lambda: "--gpus-per-socket needs --sockets-per-node",
    "job-gpus-under-nodes": lambda gpus, nodes: (
        f"--gpus counts for the whole job, and {gpus} cannot spread over {nodes} nodes"
    ),
    "job-gpus-against-node": lambda per_job, per_node: f"{per_job} GPUs in all do not match {per_node} on each node",
    "job-gpus-against-task": lambda per_job, per_task: f"{per_job} GPUs in all do not match {per_task} for each task",
    "node-gpus-against-task": lambda per_node, per_task: (
        f"{per_node} GPUs on each node do not match {per_task} for each task"
    ),
    # The text of a script or a pasted line
    "wide-encoding": lambda codec: f"the file is {codec[:6].upper()}, which sbatch cannot read; save it as UTF-8",
    "cr-line-ends": lambda: "the lines end in CR alone, so sbatch sees a single line; save with Unix line ends",
    "crlf-line-ends": lambda: (
        "the file has Windows (DOS, CRLF) line ends, which sbatch refuses; save it with Unix ones"
    ),
    "byte-order-mark": lambda: "a byte-order mark stands before #!, so sbatch refuses the file; save it without",
    "shebang-not-first": lambda shebang: f"sbatch refuses a script whose very first line is not such as {shebang}",
    "control-character": lambda character: (
        f"an invisible {character_name(character)} stands in this line, and counts as part of a word; remove it"
    ),
    "quote-never-closed": lambda: "a quote is never closed, so sbatch refuses the script",
    "stray-word": lambda word: (
        f"`{word}` is a stray word, so sbatch refuses the script; "
        "options start with a dash, lists have no blanks, and comments start with #"
    ),
    "stray-word-of-value": lambda word, spelling: (
        f"`{word}` is a stray word, so sbatch refuses the script; quote the value: {spelling}"
    ),
    "typography-ends-directives": lambda character: (
        f"sbatch takes the {character_name(character) if character else 'odd blank'} here for a command, "
        "and stops reading directives"
    ),
    "typography-in-directive": lambda character, refused, spelling: (
        f"{'sbatch refuses' if refused else 'the value keeps'} the {character_name(character)}; write {spelling}"
    ),
    "typography-in-command": lambda tool, character: (
        f"{tool} refuses the typographic character {character_name(character)}; retype it"
    ),
    # Why no verdict can be given
    "undecided-heterogeneous": lambda: "it is a heterogeneous job, whose components gputui does not judge",
    "undecided-shell-variable": lambda option: f"--{option} depends on a shell variable",
    "undecided-plugin-option": lambda: "it has an option that may be a plugin's, and there is no sbatch to ask",
    "undecided-several-clusters": lambda: "it may run on any of several clusters, and a verdict holds for one",
}
