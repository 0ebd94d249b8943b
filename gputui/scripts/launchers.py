"""The end of a script: it starts the program as the launcher does, waits for it, and perhaps requeues the job."""

import re
from typing import NamedTuple

from gputui.model.errors import InputError
from gputui.model.script_options import SCRIPT_LAUNCHERS, ScriptOptions
from gputui.scripts.quoting import command, indented, quote
from gputui.scripts.sweep import bash_words
from gputui.scripts.vendors import Vendor
from gputui.verdict.layout import Layout

# Under sbatch's --export=NONE a step would get neither PATH nor what the script has set up.
SRUN = "srun --export=ALL"
_RENDEZVOUS = (
    "# This is the first node; the job's id keeps ports apart.",
    'gputui_rendezvous="$(hostname):$((20000 + SLURM_JOB_ID % 12000))"',
)
# ps -H puts parents first. In its masks USR1 is 0x200. Whoever catches VTALRM (0x2000000) too catches every signal, as
# does a Go program, or a bash with an EXIT trap. Workers inherit their parent's handler, and must not save beside it.
_SIGNAL = r"""# Sends USR1 to the program's topmost processes that handle it, or else to such a shell.
# shellcheck disable=SC2317,SC2329 # the traps call it
gputui_signal() {
    set -- "$* $(grep -lsxz "gputui_job=$gputui_job" /proc/[0-9]*/environ |
        xargs -r grep -lsxz "SLURMD_NODENAME=$SLURMD_NODENAME" | cut -d/ -f3 | paste -sd' ')"
    ps -wwHU "$UID" -o pid=,ppid=,caught=,args= | awk -v known=" $1 " '
        !index(known, " " $1 " ") && !($2 in ours) {next}
        {ours[$1]; sub(/.*\//, "", $4)}
        $2 in told {told[$1]; next}
        $3 !~ /[2367abef]..$/ || $3 ~ /[2367abef]......$/ {next} # no handler, or one for all signals
        $4 ~ /^(srun|mpirun|mpiexec|orte|prte|hydra|nsys|uv$|pixi$|fuse)/ {next}
        $4 ~ /^(ba|da|z|k)?sh$/ {shells = shells " " $1; next}
        {told[$1]; programs = programs " " $1}
        END {if (programs) {print "to-program"; system("kill -USR1" programs)}
            else if (shells) {print "to-shell"; system("kill -USR1" shells)}}'
}"""
_LAST_RUN = 'echo "gputui: the job has had its last run (--runs $gputui_runs). Submit it again to go on." >&2'


class ScriptContext(NamedTuple):
    """All that the paragraphs of a script are written from."""

    options: ScriptOptions
    program: tuple[str, ...]
    layout: Layout
    has_cpus_per_task: bool
    on_one_node: bool  # for certain
    vendor: Vendor
    array: bool
    scratch: str
    login_host: str


def check_layout(job: ScriptContext) -> None:
    """Refuses a number of tasks that the launcher cannot work with."""
    if job.options.launcher == "torchrun" and job.layout.tasks_per_node > 1:
        raise InputError("torchrun wants one task on each node; leave out --ntasks and --ntasks-per-node")
    if job.options.launcher == "share" and job.layout.tasks > 1:
        raise InputError("--launcher=share runs its copies in one task on one node; leave out --nodes and --ntasks")


def run_program(job: ScriptContext) -> list[str]:
    """The lines that start the program, and end the script as it ends."""
    if not job.program:
        return []
    lines = list(_RENDEZVOUS) if job.options.launcher == "torchrun" else []
    if job.options.launcher == "share" or job.options.checkpoint:
        return [*lines, *_run_in_background(job)]
    return [*lines, _start_line(job)]


def _run_in_background(job: ScriptContext) -> list[str]:
    """Starts the program or its copies in the background, where the script's traps can run meanwhile."""
    options, line = job.options, _start_line(job)
    lines = ["gputui_pids=() gputui_status=0"]
    if options.checkpoint:
        lines += _traps(job)
        line = f"gputui_job=$gputui_job {line}"
    if options.launcher == "share":
        lines += [
            f"for gputui_copy in {{0..{options.copies - 1}}}; do",
            f'    COPY=$gputui_copy {line} >>"slurm-$SLURM_JOB_ID-$gputui_copy.out" 2>&1 &',
            '    gputui_pids+=("$!")',
            "done",
        ]
    else:
        lines += [f"{line} &", 'gputui_pids+=("$!")']
    lines.append('for gputui_pid in "${gputui_pids[@]}"; do')
    lines += _waiting_to_requeue() if options.checkpoint else ['    wait "$gputui_pid" || gputui_status=$?', "done"]
    return [*lines, 'exit "$gputui_status"']


def on_each_node(line: str, *options: str) -> list[str]:
    """The lines that run a chore once on each node, in a step beside the program's."""
    return [
        "# srun would ask again for what these name, and this step needs no GPU.",
        'unset "${!SLURM_GPU@}" "${!SLURM_TRES_@}" "${!SLURM_NTASKS_PER_@}" SLURM_{CPUS,MEM}_PER_GPU',
        f'{SRUN} --overlap --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \\',
        f"    {' '.join(('--cpus-per-task=1 --mem=0 --gres=none', *options))} \\",
        f"    {line}",
    ]


def uses_srun(job: ScriptContext) -> bool:
    return SCRIPT_LAUNCHERS[job.options.launcher].spans_nodes or job.layout.tasks > 1


def _start_line(job: ScriptContext) -> str:
    options = job.options
    quoted = bash_words(job.program, options.sweeps)
    line = _torchrun(job, quoted) if options.launcher == "torchrun" else command(job.program, quoted)
    if options.apptainer:
        bind = ' --bind "$DATA_DIR"' if options.stage else ""
        line = f"{job.vendor.apptainer_exec}{bind} {quote(_undashed(options.apptainer))} {line}"
    if options.nsys:
        copy = "-$gputui_copy" if options.launcher == "share" else ""
        line = f'nsys profile --force-overwrite=true --output="nsys-$SLURM_JOB_ID-%h-%p{copy}" {line}'
    return f"{_srun(job)} {line}" if uses_srun(job) else line


def _srun(job: ScriptContext) -> str:
    words = [SRUN]
    if job.has_cpus_per_task:  # spelt out, because srun does not inherit it on Slurm 22.05 and 23.02
        words.append('--cpus-per-task="$SLURM_CPUS_PER_TASK"')
    if job.layout.tasks > 1:
        words.append("--kill-on-bad-exit=1")
    if job.options.launcher == "share":
        words.append("--overlap")
    return " ".join(words)


def _undashed(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _torchrun(job: ScriptContext, quoted: list[str]) -> str:
    """torchrun's command. Without the --, it takes an argument such as --r or --log for a short form of its own."""
    from gputui.lint.body.launchers import launcher_in

    program, *arguments = job.program
    if launcher := launcher_in(job.program):
        raise InputError(
            f"--launcher=torchrun adds torchrun itself, and {launcher} would start workers again in each worker; "
            "give only your program, such as `python train.py`"
        )
    names_code = arguments and (arguments[0] == "-m" or not arguments[0].startswith("-"))
    if names_code and re.fullmatch(r"python[\d.]*", program):
        target = " ".join(["-m", "--", *quoted[2:]] if arguments[0] == "-m" else ["--", *quoted[1:]])
    else:
        whole = command(job.program, quoted)
        target = f"-- {whole}" if program.endswith(".py") else f"--no_python -- {whole}"
    workers = job.layout.gpus_per_node or "gpu"
    return (
        f'\\\n    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc_per_node={workers} \\\n'
        '    --rdzv_backend=c10d --rdzv_id="$SLURM_JOB_ID" --rdzv_endpoint="$gputui_rendezvous" \\\n'
        f"    {target}"
    )


def count_run(job: ScriptContext) -> list[str]:
    """The lines that stop a job which has had all its runs. Slurm's own requeues count, as after a preemption."""
    if not job.options.checkpoint or not job.program:
        return []
    return [
        f"gputui_run=$((${{SLURM_RESTART_COUNT:-0}} + 1)) gputui_runs={job.options.runs}",
        "if ((gputui_run > gputui_runs)); then",
        f"    {_LAST_RUN}",
        "    exit 1",
        "fi",
        'echo "gputui: run $gputui_run of at most $gputui_runs" >&2',
    ]


def _traps(job: ScriptContext) -> list[str]:
    job_id = '"${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"' if job.array else '"$SLURM_JOB_ID"'
    signal = 'gputui_signal "${gputui_pids[@]}"' if job.on_one_node else "gputui_signal_nodes"
    return [
        "gputui_job=$SLURM_JOB_ID-$$ gputui_saves='' gputui_timer=''",
        "# scancel may end the program before this script hears of it, so ask whether the job still runs.",
        "gputui_requeue() {",
        "    if ((gputui_run == gputui_runs)); then",
        f"        {_LAST_RUN}",
        "        return 1",
        f"    elif [[ $(scontrol show job {job_id}) == *JobState=RUNNING* ]]; then",
        '        echo "gputui: run $gputui_run is out of time, and the job is requeued" >&2',
        f"        scontrol requeue {job_id}",
        "    fi",
        "}",
        *_SIGNAL.splitlines(),
        *([] if job.on_one_node else _signal_on_each_node()),
        # Without cgroups the timer would outlive the job, and bring it back even once it is cancelled or done.
        'gputui_stop_timer() { if [[ $gputui_timer ]]; then kill "$gputui_timer" 2>/dev/null || true; fi; }',
        "# USR1 comes before the time limit, TERM on preemption or scancel. The program should save and exit.",
        # Said beforehand, so that the error of a save that fails is the log's last word.
        """trap 'echo "gputui: time is short; the job is requeued if the program saves on USR1 and ends well" >&2""",
        f"    gputui_saves=$({signal} | grep -e to-program -e to-shell || true)",
        """    [[ $gputui_saves ]] || echo "gputui: nothing handles USR1, so the job is not requeued" >&2' USR1""",
        f"trap 'gputui_saves=; gputui_stop_timer; {signal} &>/dev/null || true' TERM",
    ]


def _signal_on_each_node() -> list[str]:
    """Defines gputui_signal_nodes. It runs in a subshell, since it unsets variables."""
    step = on_each_node('bash -c "$(declare -p gputui_job; declare -f gputui_signal); gputui_signal" </dev/null')
    return ["# shellcheck disable=SC2317,SC2329", "gputui_signal_nodes() (", *indented(step), ")"]


def _waiting_to_requeue() -> list[str]:
    """Waits for the program, and requeues the job if it has saved. A last run that is cut short fails."""
    return [
        '    while kill -0 "$gputui_pid" 2>/dev/null; do',
        "        # A program that saves and goes on gets 90 seconds. A shell may not even have run its trap by then.",
        "        if [[ $gputui_saves == *to-program* && ! $gputui_timer ]]; then",
        "            (sleep 90 && gputui_requeue) & gputui_timer=$!",
        "        fi",
        '        wait "$gputui_pid" || true',
        "    done",
        '    wait "$gputui_pid" || gputui_status=$?',
        "done",
        "gputui_stop_timer",
        "# A program that has saved ends with 0, or with a status of its own: 1 and 2 are errors, and 126 up a death.",
        "if [[ $gputui_saves ]] && ((gputui_status == 0 || (gputui_status > 2 && gputui_status < 126))); then",
        "    gputui_requeue || exit 1",
        "elif [[ $gputui_saves ]] && ((gputui_status == 138)); then",
        '    echo "gputui: USR1 killed the program, so the job is not requeued" >&2',
        "fi",
    ]
