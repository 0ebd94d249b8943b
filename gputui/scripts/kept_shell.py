"""The bash around a kept job's shell, so that leaving it ends none of the user's programs unasked."""

import shlex
from collections.abc import Mapping

from gputui.scripts.processes import BASH, EACH_PROCESS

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
# Around the shell. Slurm kills all that is in a step's cgroup when the step ends, so there the step must go on.
# Without cgroups the work survives, but srun hangs without a word while any of it has the terminal open.
# bash says something only of a shell that was killed, which has to stay apart from one that was left.
_GUARD = rf"""{EACH_PROCESS}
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


def guarded(shell: str, env: Mapping[str, str]) -> list[str]:
    """The command for a shell that asks before it is left while programs still run in it."""
    prompt = ["env", f"PS1={env['PS1']}"] if "PS1" in env else []  # which a script's bash drops
    return [*BASH, _GUARD, "gputui-guard", *prompt, shell]
