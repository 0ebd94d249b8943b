"""The bash that looks for the user's programs in a job, so that gputui ends no job with work in it."""

import re
from typing import NamedTuple

BASH = ("/bin/bash", "-pc")  # it passes the user's functions on, as for `module`, and runs none of them
# In the environment of a process that gputui runs in a job, and that is none of the user's work.
HELPER = "gputui_helper"
# `each` calls `look` for the user's processes on the node, but for the helpers that a login, a prompt or gputui starts.
EACH_PROCESS = rf"""
has() {{ grep -qsz -e "$1" "/proc/$pid/$2"; }}
in_step() {{ [[ $step ]] && grep -qs -e "$step/" -e "$step$" "/proc/$pid/cgroup"; }}
each() {{
    step=$(grep -so -m1 '/.*/step_[^/]*' /proc/self/cgroup)
    listed=$(ps -U "$UID" -o pid=,stat=,comm=) || return
    while read -r pid state name; do
        case $state/$name in
            Z* | */systemd | */\(sd-pam\) | */dbus-* | */ssh-agent | */gpg-agent | */gitstatusd* | */krenew) ;;
            *) if [[ -d /proc/$pid ]] && ! has ^{HELPER}= environ; then look; fi ;;
        esac
    done <<<"$listed"
}}
"""
# A process is the job's by its cgroup or its variables. One that is no job's may be an ssh session that no PAM module
# adopted, or have wiped its variables. On the machine where gputui itself runs, most of those are the user's logins.
# An editor's server stays for hours after its window has closed, with its language servers and its terminals' shells.
SEARCH = rf"""{EACH_PROCESS}
gputui_host=$1 editors='/(\.(vscode|vscodium|cursor|windsurf|zed)[-_]server[^/]*|JetBrains)/'
is_editor() {{ [[ $(readlink "/proc/$1/exe") =~ $editors ]]; }}
is_its_helper() {{
    {{ [[ $(readlink "/proc/$pid/exe") == *sh || $name == ruff ]] || has 'language.server\|lsp_server' cmdline; }} &&
        {{ grep -qszE "$editors" "/proc/$pid/cmdline" || is_editor $(($(ps -o ppid= -p "$pid"))); }}
}}
look() {{
    if in_step || has /slurm_script$ cmdline || is_editor "$pid" || is_its_helper; then :
    elif [[ $step ]] && grep -qsF -e "${{step%/*}}/" "/proc/$pid/cgroup"; then echo "job $name"
    elif has /step_ cgroup || {{ has ^SLURM_CONF= environ && ! has "^SLURM_CONF=$SLURM_CONF$" environ; }}; then :
    elif has "^SLURM_JOB_ID=$SLURM_JOB_ID$" environ; then echo "job $name"
    elif has ^SLURM_JOB_ID= environ || [[ $name == sshd* ]]; then : # sshd wipes its variables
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


def search_step(nodes: int, login_host: str) -> list[str]:
    """srun's options and program for a step that lists the user's programs on each of the job's nodes."""
    on_each_node = [f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--cpus-per-task=1"]
    return [*on_each_node, "--gres=none", "--export=ALL", "env", f"{HELPER}=1", *BASH, SEARCH, "-", login_host]


def read_search(output: str, nodes: int) -> WorkInJob:
    """Reads what the step of `search_step` printed."""
    certain, strays = (sorted(set(re.findall(rf"(?m)^(?: *\d+: )?{kind} (.+)", output))) for kind in ("job", "stray"))
    return WorkInJob(certain, strays, len(re.findall(r"(?m)^(?: *\d+: )?searched$", output)) == nodes)
