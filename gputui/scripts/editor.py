"""The script of an editor job, which holds its GPU for `gputui connect` until it is no longer used."""

from gputui.model.choices import EDITOR_NAME
from gputui.scripts.launchers import ScriptContext, on_each_node
from gputui.scripts.processes import HELPER, SEARCH
from gputui.scripts.quoting import indented
from gputui.scripts.serving import make_private_folder

IDLE_MINUTES = 30
IDLE_FILE = "idle-minutes"
_WARNING_MINUTES = 5
# A session finds this process by its command line, takes its environment, and sends it URG, which kills nothing.
KEEPER = f"bash -s {EDITOR_NAME}-$SLURM_JOB_ID-$SLURMD_NODENAME"


def as_helpers(job: ScriptContext) -> list[str]:
    """Marks all that the script starts, which must not count as a use of the job."""
    return [f"export {HELPER}=1"] if job.options.editor else []


def hold_for_editor(job: ScriptContext) -> list[str]:
    if not job.options.editor:
        return []
    search = 'bash -c "$(declare -f search); search $SLURM_SUBMIT_HOST" </dev/null'
    return [
        f"# Holds the GPU until the job has had no connection, and no program of yours, for {IDLE_MINUTES} minutes.",
        f"""bash -s "{KEEPER.split()[-1]}" <<'END'""",
        "idle=0",
        "trap 'idle=0' URG",
        *make_private_folder(),
        "search() {",
        *indented([line for line in SEARCH.splitlines() if line]),
        "}",
        "search_nodes() (",
        *indented([search] if job.on_one_node else on_each_node(search)),
        ")",
        f'echo "gputui: ready for your editor. The job ends after {IDLE_MINUTES} minutes unused."',
        f"while ((idle <= {IDLE_MINUTES})); do",
        f'    (umask 077 && echo $((idle ? idle - 1 : 0)) >"$gputui_private/{IDLE_FILE}")',
        f"    if ((idle == {IDLE_MINUTES - _WARNING_MINUTES + 1})); then",
        f'        echo "gputui: the job is unused, and ends in {_WARNING_MINUTES} minutes unless you connect."',
        "    fi",
        "    sleep 60",
        """    found=$(search_nodes) && [[ $(sort -u <<<"$found") == searched ]] && ((++idle)) || idle=0""",
        "done",
        f'echo "gputui: the job was unused for {IDLE_MINUTES} minutes, so it ends and frees its GPU."',
        "END",
    ]
