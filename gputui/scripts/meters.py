"""The bash of the step that measures a running job, on each of its nodes, until its input ends."""

import shlex

from gputui.scripts.processes import BASH, HELPER
from gputui.scripts.vendors import AMD_NAMES, PROBES

ASKED = (AMD_NAMES, *PROBES.values())
# It prints these words, each at the start of a line:
VARIABLE = "gputui-variable"  # NAME=VALUE, once
ANSWER = "gputui-answer"  # a command's place in ASKED and its exit status; its output follows
USE = "gputui-use"  # seconds since the node's start, and the job's CPU seconds and MiB of RAM; it ends a round

_ASK_FOR_GPUS = " ||\n        ".join(f"ask {at} {shlex.join(argv)}" for at, argv in enumerate(ASKED) if at)
# --signal sends its warning to every step. A step that fails would stand as the job's derived exit code.
# Without a cgroup the job's processes are known by their variables, and shared memory counts once for each.
_SCRIPT = rf"""
trap '' HUP INT QUIT USR1 USR2 ALRM; trap 'exit 0' TERM PIPE
PATH=$PATH:/usr/bin:/bin:/opt/rocm/bin
export LC_ALL=C
has_gpus=$1 step=$(grep -so -m1 '/.*/step_[^/]*' /proc/self/cgroup)
for name in "${{@:2}}"; do [[ -z ${{!name+set}} ]] || echo "{VARIABLE} $name=${{!name}}"; done
ask() {{
    answer=$(timeout -s KILL 10 "${{@:2}}" 2>/dev/null </dev/null); status=$?
    printf '{ANSWER} %s %s\n%s\n' "$1" "$status" "$answer"
    [[ $status == 0 && $answer ]]
}}
processes() {{
    if [[ $step ]]; then
        grep -lsF "${{step%/*}}/" /proc/[0-9]*/cgroup | xargs -r grep -Ls -e "$step/" -e "$step$"
    else
        grep -lszx "SLURM_JOB_ID=$SLURM_JOB_ID" /proc/[0-9]*/environ |
            xargs -r grep -lszxF "SLURMD_NODENAME=$SLURMD_NODENAME" | xargs -r grep -Lsz ^{HELPER}=meters
    fi
}}
memory=$(sed -nE 's,^[0-9]+:(memory)?:(/.*)/step_.*,/sys/fs/cgroup/\1\2/memory.stat,p' /proc/self/cgroup | head -1)
[[ $has_gpus ]] && ask 0 {shlex.join(AMD_NAMES)}
for ((round = 0; ; round++)); do
    [[ ! $has_gpus ]] || {_ASK_FOR_GPUS}
    processes | sed 's,[^/]*$,stat,' | xargs cat /proc/uptime "$memory" 2>/dev/null |
        awk -v ticks="$(getconf CLK_TCK)" -v page="$(getconf PAGESIZE)" 'NR == 1 {{now = $1}}
            /^(anon|shmem|total_rss|total_shmem) / {{counted += $2}}
            sub(/.*\) /, "") {{cpu += $12 + $13 + $14 + $15; rss += $22 * page}}
            END {{printf "{USE} %s %.2f %d\n", now, cpu / ticks, (counted ? counted : rss) / 2^20}}'
    read -r -t $((round < 3 ? 1 : 2)) || (($? > 128)) || exit 0
done
"""


def meters_program(variables: tuple[str, ...], *, has_gpus: bool) -> list[str]:
    """The step's program. It tells these variables, and gives way to the job's own work."""
    return ["nice", *BASH, _SCRIPT, "-", "yes" if has_gpus else "", *variables]
