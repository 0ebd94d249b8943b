"""The step that serves one ssh connection inside a job: OpenSSH's sshd, as the user, on its standard streams."""

import re
from collections.abc import Sequence

from gputui.scripts.editor import KEEPER
from gputui.scripts.processes import BASH, EACH_PROCESS, HELPER

NO_SSHD, CLOSED = "gputui: no sshd", "gputui: closed"  # the step's words on stderr
_SETTINGS = """\
AuthenticationMethods publickey
PasswordAuthentication no
ChallengeResponseAuthentication no
UsePAM no
PrintMotd no
PrintLastLog no
LogLevel ERROR
ClientAliveInterval 60
ClientAliveCountMax 5
AcceptEnv LANG LC_*
Subsystem sftp internal-sftp
"""
# Slurm kills what is left in a step when that ends, and the user's nohup or tmux must outlive a dropped connection.
_LINGER = rf"""{EACH_PROCESS}
look() {{
    in_step && echo left
    has "^SLURM_JOB_ID=$SLURM_JOB_ID$" environ && has "^SLURM_STEP_ID=$SLURM_STEP_ID$" environ && echo left
}}
for ((pause = 1; ; pause += pause < 30)); do [[ $(each) ]] || exit 0; sleep "$pause"; done
"""
# Debian's profile resets the PATH of a login shell, which then lacks the job's environment.
_BACK_ON_THE_PATH = (
    "gputui_bin=${VIRTUAL_ENV:-$CONDA_PREFIX}/bin; "
    "[[ $gputui_bin == /bin || :$PATH: == *:$gputui_bin:* ]] || PATH=$gputui_bin:$PATH"
)
# sshd clears the environment, so its config sets it again: the step's, under that of an editor job's script. The step
# keeps its id, and its name, bash, under which Lightning starts its own workers. The config goes through a descriptor,
# since variables hold secrets. Older releases of sshd know no escapes, and none takes over 1,000 variables.
_SERVE = rf"""
if ! sshd=$(PATH=$PATH:/usr/sbin:/usr/local/sbin:/sbin type -P sshd); then echo {NO_SSHD} >&2; exit; fi
keeper=$(pgrep -U "$UID" -oxf "{KEEPER}")
note_use() {{ [[ -z $keeper ]] || kill -URG "$keeper" 2>/dev/null; }}
variables() {{
    declare -A given
    while IFS= read -rd '' variable; do
        case $variable in
            SSH_* | TERM[=_]* | DISPLAY=* | PWD=* | OLDPWD=* | SHLVL=* | _=* | PS1=* | TMUX* | STY=*) ;;
            HOSTNAME=* | XDG_RUNTIME_DIR=* | XDG_SESSION_* | DBUS_* | VSCODE_* | BROWSER=* | GIT_ASKPASS=*) ;;
            COLUMNS=* | LINES=* | gputui_* | PYTHONUNBUFFERED=* | *[\"\\$'\n\r']*) ;;
            SLURM_STEP* | SLURM_JOB_NAME=*) : "${{given[${{variable%%=*}}]:=$variable}}" ;;
            [A-Za-z_]*=*) given[${{variable%%=*}}]=$variable ;;
        esac
    done < <(cat /proc/$$/environ ${{keeper:+"/proc/$keeper/environ"}})
    [[ ! $keeper || ${{given[PROMPT_COMMAND]}} ]] || given[PROMPT_COMMAND]='PROMPT_COMMAND={_BACK_ON_THE_PATH}'
    all=$(printf ' "%s"\n' "${{given[@]}}") vital='^[^=]*(SLURM|DEVICE|AFFINITY|PATH=)'
    {{ grep -aE "$vital" <<<"$all"; grep -avE "$vital" <<<"$all"; }} | head -n 950 | tr -d '\n'
}}
exec 3<<<"$1SetEnv$(variables)"
note_use
"$sshd" -i -e -f /proc/$$/fd/3
note_use
echo {CLOSED} >&2
{HELPER}=1 exec "$BASH" -pc "$2" </dev/null >/dev/null 2>&1 3<&-
"""


def session_program(user: str, host_key: str, authorized_keys: Sequence[str]) -> list[str]:
    """The step's program. sshd's own check of the keys' permissions is off: it fails without a word to the user."""
    key_files = " ".join(f'"{path.replace("%", "%%")}"' for path in authorized_keys)
    only_user = re.sub(r"[^\w.-]", "?", user)  # in a pattern, @ would begin a host's name
    own = f'AllowUsers {only_user}\nHostKey "{host_key}"\nAuthorizedKeysFile {key_files}\nStrictModes no\n'
    return [*BASH, _SERVE, "gputui-connect", own + _SETTINGS, _LINGER]
