"""The bash that looks for the user's programs in a kept job, so that leaving its shell ends none of them unasked."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

# For printf on the node, with the programs' names.
_ENDS_WITH_THE_SHELL = (
    "Still running: %s. Slurm ends what this shell started when you leave it, even under nohup or tmux.\\n"
    "Leave anyway? Enter opens the shell again. [y/N] "
)
_HOLDS_THE_TERMINAL = (
    "Still running, with this terminal open: %s. If you leave, Slurm holds the terminal until that ends.\\n"
    "You can close this window instead: the work goes on, and `gputui shell` returns. nohup avoids this.\\n"
    "Leave and wait? Enter opens the shell again. [y/N] "
)
_BASH = ("/bin/bash", "-pc")  # it passes the user's functions on, as for `module`, and runs none of them
# `each` calls `look` for the user's processes on the node, but for the helpers that a login or a prompt starts.
_EACH_PROCESS = r"""
has() { grep -qsz -e "$1" "/proc/$pid/$2"; }
in_step() { [[ $step ]] && grep -qs -e "$step/" -e "$step$" "/proc/$pid/cgroup"; }
each() {
    step=$(grep -so -m1 '/.*/step_[^/]*' /proc/self/cgroup)
    listed=$(ps -U "$UID" -o pid=,stat=,comm=) || return
    while read -r pid state name; do
        case $state/$name in
            Z* | */systemd | */\(sd-pam\) | */dbus-* | */ssh-agent | */gpg-agent | */gitstatusd* | */krenew) ;;
            *) if [[ -d /proc/$pid ]]; then look; fi ;;
        esac
    done <<<"$listed"
}
"""
# Around the shell. Slurm kills all that is in a step's cgroup when the step ends, so there the step must go on.
# Without cgroups the work survives, but srun hangs without a word while any of it has the terminal open.
# bash says something only of a shell that was killed, which has to stay apart from one that was left.
_GUARD = rf"""{_EACH_PROCESS}
has_terminal() {{ for fd in "/proc/$pid/fd/"[012]; do [[ $fd -ef /proc/$$/fd/0 ]] && return; done; }}
look() {{
    if {{ in_step || {{ [[ ! $step ]] && has_terminal; }}; }} && ! has '^gputui-guard$' cmdline; then echo "$name"; fi
}}
gputui_question={shlex.quote(_HOLDS_THE_TERMINAL)}
if grep -qs /step_ /proc/self/cgroup; then gputui_question={shlex.quote(_ENDS_WITH_THE_SHELL)}; fi
while :; do
    {{ gputui_death=$("$BASH" -pc '"$@" >&3 2>&4 3>&- 4>&-; exit' "$0" "$@" 2>&1); }} 3>&1 4>&2
    gputui_status=$?
    gputui_left=$(each)
    [[ -z $gputui_left ]] || gputui_left=$(sleep 0.5; each) # a prompt's own helpers end just after the shell
    [[ $gputui_left ]] || break
    trap '' INT QUIT TSTP
    printf "$gputui_question" "$(sort -u <<<"$gputui_left" | paste -sd ' ')"
    read -r gputui_answer
    trap - INT QUIT TSTP
    [[ -t 0 && $gputui_answer != [yY] && $gputui_answer != yes ]] || break
done
[[ -z $gputui_death ]] || kill -KILL $$
exit "$gputui_status"
"""
# A process is the job's by its cgroup or its variables. One that is no job's may be an ssh session that no PAM module
# adopted, or have wiped its variables. On the machine where gputui itself runs, most of those are the user's logins.
_SEARCH = rf"""{_EACH_PROCESS}
gputui_host=$1
look() {{
    if in_step; then :
    elif [[ $step ]] && grep -qsF -e "${{step%/*}}/" "/proc/$pid/cgroup"; then echo "job $name"
    elif has /step_ cgroup || {{ has ^SLURM_CONF= environ && ! has "^SLURM_CONF=$SLURM_CONF$" environ; }}; then :
    elif has "^SLURM_JOB_ID=$SLURM_JOB_ID$" environ; then
        has "^SLURM_STEP_ID=$SLURM_STEP_ID$" environ || echo "job $name"
    elif has ^SLURM_JOB_ID= environ; then :
    elif [[ $(uname -n) != "$gputui_host" ]] || {{ [[ -r /proc/$pid/environ ]] && ! has ^HOME= environ; }} ||
        ls -l "/proc/$pid/fd" 2>/dev/null | grep -qE '/dev/(nvidia[0-9]|kfd)'; then
        has . cmdline && echo "stray $name" # unless it has ended meanwhile
    fi
    return 0
}}
each && echo searched
"""


class WorkInJob(NamedTuple):
    certain: list[str]  # the steps or programs that belong to the job
    strays: list[str]  # the user's programs on its nodes that belong to no job
    is_complete: bool  # every node was searched


def guarded(shell: str, env: Mapping[str, str]) -> list[str]:
    """The command for a shell that asks before it is left while programs still run in it."""
    prompt = ["env", f"PS1={env['PS1']}"] if "PS1" in env else []  # which a script's bash drops
    return [*_BASH, _GUARD, "gputui-guard", *prompt, shell]


def search_step(nodes: int, login_host: str) -> list[str]:
    """srun's options and program for a step that lists the user's programs on each of the job's nodes."""
    on_each_node = [f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--cpus-per-task=1"]
    return [*on_each_node, "--gres=none", "--export=ALL", *_BASH, _SEARCH, "-", login_host]


def read_search(output: str, nodes: int) -> WorkInJob:
    """Reads what the step of `search_step` printed."""
    certain, strays = (sorted(set(re.findall(rf"(?m)^(?: *\d+: )?{kind} (.+)", output))) for kind in ("job", "stray"))
    return WorkInJob(certain, strays, len(re.findall(r"(?m)^(?: *\d+: )?searched$", output)) == nodes)
