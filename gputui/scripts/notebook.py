"""A notebook server, with a token that only the user can read."""

from gputui.scripts import serving
from gputui.scripts.launchers import ScriptContext
from gputui.scripts.quoting import indented, quote

# It beats the user's and the system's config, of which the rest still counts. LabApp's settings beat ServerApp's, and
# even the command line, but it fails on those that Jupyter Server 1 lacks. The most nested token counts.
_CONFIG = """\
gputui_token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \\n')
gputui_settings='"token": "'$gputui_token'", "password": "", "password_required": false,
    "ip": "'$gputui_host'", "port": '$gputui_port', "port_retries": 0, "base_url": "/",
    "certfile": "", "keyfile": "", "login_handler_class": "jupyter_server.auth.login.LoginHandler",
    "tornado_settings": {}, "disable_check_xsrf": false'
(umask 077 && echo '{"LabApp": {'"$gputui_settings"'}, "ServerApp": {'"$gputui_settings"',
    "allow_unauthenticated_access": false,
    "identity_provider_class": "jupyter_server.auth.identity.PasswordIdentityProvider",
    "PasswordIdentityProvider": {"token": "'"$gputui_token"'", "hashed_password": "", "password_required": false}
}}' >"$gputui_private/jupyter_server_config.json")"""


def notebook(job: ScriptContext) -> list[str]:
    if not job.options.jupyter:
        return []
    lines = [*serving.make_private_folder(), *_address(job), *_CONFIG.splitlines(), *_announcement()]
    return [
        "# The notebook server. Its token lies in a folder that only you can read, until the server ends.",
        "(",
        *indented([*lines, *_stopping(job), *_server(job)]),
        ") &" if job.program else ")",
    ]


def _address(job: ScriptContext) -> list[str]:
    """Picks the one address that the server listens on, and prints the tunnel to it."""
    return [
        *serving.find_host(),
        "gputui_port=$((8000 + SLURM_JOB_ID % 10000))",
        'gputui_answers() { (: <"/dev/tcp/$gputui_host/$gputui_port") 2>/dev/null; }',
        "while gputui_answers; do gputui_port=$((8000 + RANDOM % 10000)); done",
        serving.set_tunnel(job),
        'echo "On your own computer, run: $gputui_tunnel"',
        f'echo "Then open the URL that gputui jobs shows, or: cat $gputui_private/{serving.ADDRESS_FILE}"',
    ]


def _announcement() -> list[str]:
    """Writes the address file once the server answers, or kills a server that lets anyone in without the token."""
    lines = [
        "until gputui_answers; do [[ -d $gputui_private ]] || exit 0; sleep 0.2; done",
        *serving.ask_status(),
        "if [[ $(gputui_status_of /api/contents 3600) == *' 200 '* ]]; then",
        '    echo "gputui: the notebook is stopped, since a Jupyter config lets anyone in without the token" >&2',
        '    kill -KILL "$(<"$gputui_private/pid")"',
        "    exit",
        "fi",
        'umask 077 && chmod -R go= "$gputui_private"',
        *serving.write_address("/?token=$gputui_token"),
    ]
    return ["(", *indented(lines), ") &"]


def _stopping(job: ScriptContext) -> list[str]:
    if not job.program:
        return []
    return [
        "# It ends with the script. Not every site's Slurm sees to that.",
        "(",
        "    while [[ -d /proc/$$ && -d $gputui_private ]]; do sleep 1; done",
        '    kill "$(<"$gputui_private/pid")"',
        ") 2>/dev/null &",
    ]


def _server(job: ScriptContext) -> list[str]:
    """Starts the server, and filters its log: it may print the token, and remarks on each of LabApp's settings."""
    image = quote(job.options.apptainer)
    inside = f'{job.vendor.apptainer_exec} --bind "$gputui_private" {image} ' if job.options.apptainer else ""
    return [
        "{",
        '    echo "$BASHPID" >"$gputui_private/pid"',
        "    export JUPYTER_TOKEN=$gputui_token JUPYTER_RUNTIME_DIR=$gputui_private",
        "    export JUPYTER_CONFIG_PATH=$gputui_private${JUPYTER_CONFIG_PATH:+:$JUPYTER_CONFIG_PATH}",
        f'    exec {inside}jupyter lab --ip="$gputui_host" --port="$gputui_port" --port-retries=0 --no-browser',
        "} 2>&1 | while IFS= read -r gputui_line; do",
        """    [[ $gputui_line == "[W "*" LabApp] '"*ServerApp* ]] ||""",
        """        printf '%s\\n' "${gputui_line//$gputui_token/...}\"""",
        "done",
    ]
