"""gputui completion: a script for bash or zsh, which calls back here for the words that fit."""

import os

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.usage import COMMANDS
from gputui.host import presets
from gputui.host.python_envs import environments_here
from gputui.model.errors import InputError, SlurmError
from gputui.model.script_options import SCRIPT_LAUNCHERS, SCRIPT_OPTIONS, ScriptOption
from gputui.model.workload import PRECISIONS, USES
from gputui.slurm.allocation import own_jobs
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.history import lately_ended
from gputui.slurm.queries import QueryBatch
from gputui.syntax.options import options_of

_SCRIPTS = {
    "bash": """_gputui() {
    local line=${COMP_LINE:0:COMP_POINT} word
    word=${line##* }
    mapfile -t COMPREPLY < <(GPUTUI_LINE=$line gputui completion words 2>/dev/null)
    # bash breaks words at = and :, and wants only what follows the last of them.
    COMPREPLY=("${COMPREPLY[@]#"${word%"${word##*[=:]}"}"}")
    [[ ${COMPREPLY[0]} != *[=:] ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _gputui gputui""",
    "zsh": """_gputui() {
    local -a found=(${(f)"$(GPUTUI_LINE=${(j: :)words[1,CURRENT]} gputui completion words 2>/dev/null)"})
    (( $#found )) || { _files; return }
    compadd -S '' -- ${(M)found:#*[=:]}
    compadd -- ${found:#*[=:]}
}
compdef _gputui gputui""",
}
_SHORT = {"-p": "--partition", "-C": "--constraint", "-G": "--gpus"}
_FIXED_VALUES: dict[str, list[str]] = {
    "--precision": list(PRECISIONS),
    "--for": list(USES),
    "--since": ["12h", "3d", "1w", "today", "yesterday"],
    "completion": ["bash", "zsh"],
}
_OF_THE_CLUSTER = ("--partition", "--constraint", "--gres", "--gpus", "--gpus-per-node", "--gpus-per-task")
_MOST_ENDED_JOBS = 30
_SECONDS = 2  # a Tab key must not hang


def run(args: CliArgs) -> int:
    wanted = "".join(args.arguments(1))
    if wanted == "words":
        for word in words_for(os.environ.get("GPUTUI_LINE", "")):
            output.show(word)
    elif wanted in _SCRIPTS:
        output.show(_SCRIPTS[wanted])
    else:
        raise InputError('name the shell, as in: eval "$(gputui completion bash)"')
    return 0


def words_for(line: str) -> list[str]:
    """What the last word of a command line could become."""
    *before, word = line.split(" ")[1:] or [""]
    command = before[0] if before and before[0] in COMMANDS else ""
    origin = ClusterSource(demo="--demo" in before)
    if "--" in before:  # the program's own words, for which the shell offers files
        return []
    if before == [command] and "JOBID" in COMMANDS[command].arguments and not word.startswith("-"):
        choices = _job_ids(command)
    elif word.startswith("--") and "=" in word:
        option = word.partition("=")[0]
        choices = [f"{option}={value}" for value in _values(option, origin)]
    elif word.startswith("-"):
        slurm = options_of("sbatch").values() if COMMANDS[command].takes_slurm_options else ()
        spelt = (f"--{known.name}=" if known.value == "=" else f"--{known.name}" for known in slurm)
        choices = [*COMMANDS[command].flags, *spelt]
    else:
        choices = _values(_SHORT.get(before[-1], before[-1]), origin) if before else [name for name in COMMANDS if name]
    return sorted(choice for choice in set(choices) if choice.startswith(word))


def _job_ids(command: str) -> list[str]:
    try:
        if command == "review":
            return lately_ended(None, _SECONDS)[:_MOST_ENDED_JOBS]
        jobs = own_jobs(None, _SECONDS)
    except SlurmError:
        return []
    state = {"shell": "RUNNING", "connect": "RUNNING", "why": "PENDING"}.get(command)
    return [job.id.short for job in jobs if state in (None, job.state)]


def _values(option: str, origin: ClusterSource) -> list[str]:
    if option == "--model":
        from gputui.host.model_files import cached_models

        return list(cached_models())
    if option in _OF_THE_CLUSTER:
        return _values_of_the_cluster(option, origin)
    if row := next((row for row in SCRIPT_OPTIONS.values() if row.flag == option), None):
        return _values_of_script_option(row)
    return presets.preset_names() if option == "--preset" else _FIXED_VALUES.get(option, [])


def _values_of_script_option(row: ScriptOption) -> list[str]:
    """The values that are names. For a path the shell offers files."""
    if row.kind == "launcher":
        return list(SCRIPT_LAUNCHERS)
    return [found.value for found in environments_here() if found.kind == "conda"] if row.offered == "conda" else []


def _values_of_the_cluster(option: str, origin: ClusterSource) -> list[str]:
    from gputui.flow.load import load, so_far  # it would double the time of every other Tab

    batch = QueryBatch(None, ["nodes"]) if origin.is_live else None
    if batch and not batch.wait(within=_SECONDS):
        return []
    try:
        topology = (so_far(origin, batch) if batch else load(origin)).cluster.topology
    except SlurmError:
        return []
    if option == "--partition":
        return list(topology.in_partition)
    if option == "--constraint":
        return list(topology.features)
    if option == "--gres":
        kinds = () if topology.has_undeclared_gpus else topology.kinds
        return [f"{kind.gres}:{kind.type}:" if kind.type else f"{kind.gres}:" for kind in kinds]
    return [f"{kind.type}:" for kind in topology.kinds if kind.type and kind.gres == "gpu"]
