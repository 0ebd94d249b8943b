"""How a job says where it can be reached: a private folder, and in it the address of a notebook or another server."""

from gputui.scripts.launchers import ScriptContext
from gputui.scripts.quoting import indented, quote

ADDRESS_FILE = "address"  # the ssh line, the URL and, for --port, who can reach it: loopback, guarded or open


def private_folder(state_home: str, cluster: str, job_number: str) -> str:
    return f"{state_home}/gputui/notebooks/{cluster}-{job_number}"


def make_private_folder() -> list[str]:
    """Makes $gputui_private, for as long as this shell lasts."""
    return [
        "if [[ $XDG_STATE_HOME == /* ]]; then gputui_state=$XDG_STATE_HOME; else gputui_state=$HOME/.local/state; fi",
        f'readonly gputui_private="{private_folder("$gputui_state", "$SLURM_CLUSTER_NAME", "$SLURM_JOB_ID")}"',
        'rm -rf "$gputui_private"',
        '(umask 077 && mkdir -p "$gputui_private" && chmod 700 "$gputui_private")',
        """trap 'rm -rf "$gputui_private"' EXIT""",
    ]


def find_host() -> list[str]:
    """Sets $gputui_host to the name or address at which the login node reaches this one."""
    return [
        "gputui_host=$(hostname)",
        'if [[ $gputui_host != "$SLURM_SUBMIT_HOST" && $(hostname -i) =~ ^(127\\.|::1) ]]; then',
        "    # The node's name leads to its loopback, so take the address that faces the login node.",
        """    read -r gputui_login _ < <(getent ahostsv4 "$SLURM_SUBMIT_HOST") || true""",
        """    if [[ $(ip route get "$gputui_login" 2>/dev/null) =~ src\\ ([0-9.]+) ||""",
        "        $(hostname -I) =~ ([0-9]+\\.[0-9.]+) ]]; then gputui_host=${BASH_REMATCH[1]}; fi",
        "fi",
    ]


def set_tunnel(job: ScriptContext) -> str:
    login_host = quote(job.login_host) if job.login_host else '"$SLURM_SUBMIT_HOST"'
    return f'gputui_tunnel="ssh -L $gputui_port:$gputui_host:$gputui_port $USER@"{login_host}'


def ask_status() -> list[str]:
    """Defines gputui_status_of, which asks the server for a path with no login, and waits so many seconds."""
    return [
        "gputui_status_of() (",
        '    exec 3<>"/dev/tcp/$gputui_host/$gputui_port"',
        """    printf 'GET %s HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' "$1" >&3""",
        '    read -rt "$2" gputui_line <&3 && echo "$gputui_line"',
        ")",
    ]


def write_address(path: str, *more: str) -> list[str]:
    lines = " ".join(('"$gputui_tunnel"', f'"http://localhost:$gputui_port{path}"', *more))
    return [f"printf '%s\\n' {lines} \\", f'    >"$gputui_private/{ADDRESS_FILE}"']


def announce_port(job: ScriptContext) -> list[str]:
    """The lines for --port. They read the kernel's table of sockets: another user's server may answer there too."""
    if not (port := job.options.port):
        return []
    watching = [
        "set +e",
        *make_private_folder(),
        """until gputui_bound=$(gputui_listeners "$UID") && [[ $gputui_bound ]]; do""",
        "    [[ -d /proc/$$ ]] || exit 0",
        "    sleep 1",
        "done",
        *_who_can_reach(),
        set_tunnel(job),
        "umask 077",
        *write_address("/", '"$gputui_reach"'),
        'echo "gputui: port $gputui_port answers, and gputui jobs shows how to reach it" >&2',
        "tail --pid=$$ -f /dev/null",
    ]
    return [
        "# Once the program listens on its port, this tells `gputui jobs` how to reach it.",
        f"gputui_port={port}",
        "gputui_listeners() {",
        """    { cat /proc/net/tcp /proc/net/tcp6 2>/dev/null || true; } | awk -F '[ :]+' -v user="$1" \\""",
        """        -v port="$(printf %04X "$gputui_port")" '{sub(/^ +/, "")}""",
        """        $3 == port "" && $6 == "0A" && (user == "" || $12 == user) {print $2}'""",
        "}",
        "if [[ $(gputui_listeners '') ]]; then",
        '    echo "gputui: port $gputui_port on $(hostname): address already in use. Choose another port" >&2',
        "    exit 1",
        "fi",
        "(",
        *indented(watching),
        ") &",
    ]


def _who_can_reach() -> list[str]:
    """Sets $gputui_host and $gputui_reach. The kernel writes 127.0.0.1 as 0100007F."""
    return [
        "gputui_host=localhost gputui_reach=loopback",
        """if grep -qvE '^((0{16}FFFF0000)?.{6}7F|0{24}01000000)$' <<<"$gputui_bound"; then""",
        *indented([*find_host(), "gputui_reach=open"]),
        "fi",
        "if [[ $gputui_bound != 00000000 && $gputui_bound != 0100007F && $gputui_bound =~ ^(..)(..)(..)(..)$ ]]; then",
        """    printf -v gputui_host %d.%d.%d.%d 0x{"${BASH_REMATCH[4]}","${BASH_REMATCH[3]}"} \\""",
        """        0x{"${BASH_REMATCH[2]}","${BASH_REMATCH[1]}"}""",
        "fi",
        *ask_status(),
        "if [[ $gputui_reach == open ]] &&",
        "    [[ $(exec 2>&1; gputui_status_of / 5; gputui_status_of /v1/models 5) =~ \\ 40[13] ]]; then",
        "    gputui_reach=guarded",
        "fi",
    ]
