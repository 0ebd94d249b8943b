"""Every option of salloc, sbatch and srun, from Slurm 20.11 to 26.05."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Literal, NamedTuple

from gputui.model.releases import Release, Releases
from gputui.model.request import FLAG, Tool

# name, then = (takes a value) or ? (may take one), /short form, @since this release, <before this release
_BY_TOOLS = {
    "salloc sbatch srun": """
        account=/A acctg-freq= bb= bbf= begin=/b chdir=/D cluster= cluster-constraint= clusters=/M comment=
        consolidate-segments@25.11 constraint=/C container=@21.08 container-id=@23.02 context=@21.08 contiguous
        core-spec=/S cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task=/c deadline= delay-boot= dependency=/d
        distribution=/m exclude=/x exclusive? extra=@23.02 extra-node-info=/B gid= gpu-bind= gpu-freq= gpus=/G
        gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= help/h hint= hold/H job-name=/J licenses=/L
        mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mem-update=@26.05 mincpus= network=
        nice? no-kill?/k nodefile=/F nodelist=/w nodes=/N ntasks=/n ntasks-per-core= ntasks-per-gpu= ntasks-per-node=
        ntasks-per-socket= ntasks-per-tres= oom-kill-step?@24.11 overcommit/O oversubscribe/s partition=/p
        power=<24.05 prefer=@22.05 priority= profile= qos=/q quiet/Q reboot reservation= resources=@25.11
        resv-ports?@24.05 runtime=@26.05 segment=@24.05 signal= sockets-per-node= spread-job spread-segments@25.11
        stepmgr@24.05 switches= tasks-per-node= thread-spec= threads-per-core= time=/t time-min= tmp=
        tres-bind=@23.11 tres-per-task=@23.02 uid= usage use-min-nodes verbose/v version/V wckey=""",
    "sbatch srun": "error=/e export= input=/i open-mode= output=/o propagate? test-only",
    "salloc sbatch": "get-user-env get-user-env?<25.05 wait-all-nodes=",
    "salloc srun": "immediate?/I x11?",
    "sbatch": """
        array=/a batch= export-file= external@25.05 ignore-pbs kill-on-invalid-dep= no-requeue parsable requeue
        requeue?@25.11 wait/W wrap=""",
    "salloc": "bell kill-command?/K no-bell no-shell",
    "srun": """
        accel-bind= async@26.05 bcast? bcast-exclude=@21.08 compress? cpu-bind= cpu_bind= debugger-test
        disable-status/X epilog= exact external-launcher?@23.11 het-group= ignore-signals=@26.05 interactive jobid=
        kill-on-bad-exit?/K label/l mpi= msg-timeout= multi-prog no-allocate/Z overlap? pack-group= parsable@26.05
        preserve-env/E prolog= pty pty?@23.02 quit-on-interrupt relative=/r resv-ports? send-libs?@21.08 slurmd-debug=
        task-epilog= task-prolog= threads=/T treewidth=@23.11 unbuffered/u wait=/W wait-for-children@25.05 whole""",
}
_ENTRY = re.compile(r"([\w-]+)([=?]?)(?:/(\w))?(?:@([\d.]+))?(?:<([\d.]+))?")

ALIASES = {"tasks-per-node": "ntasks-per-node", "cluster": "clusters", "cpu_bind": "cpu-bind"}
GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
CPU_OPTIONS = ("cpus-per-task", "cpus-per-gpu")
TASK_OPTIONS = ("ntasks-per-node", "ntasks", "ntasks-per-gpu")
MAY_BE_LEFT_OUT = ("partition", "account", "qos", *CPU_OPTIONS, *MEMORY_OPTIONS)  # of a build, by an empty value
FREE_TEXT = frozenset(("job-name", "comment", "output", "error", "input", "chdir", "wrap", "extra", "export"))

# The variables that set options, by how their names begin: the option in capitals, or END=option. The weakest first.
_VARIABLES_OF_ALL = """
    account acctg-freq BURST_BUFFER=bb cluster-constraint clusters consolidate-segments constraint core-spec
    CPU_FREQ_REQ=cpu-freq cpus-per-gpu DEBUG=verbose delay-boot exclusive gpu-bind gpu-freq gpus gpus-per-node
    gpus-per-socket gpus-per-task gres gres-flags hint mem-bind mem-per-cpu mem-per-gpu MEM_PER_NODE=mem network no-kill
    overcommit partition power profile qos REQ_SWITCH=switches reservation signal spread-job spread-segments thread-spec
    threads-per-core TIMELIMIT=time tres-bind tres-per-task use-min-nodes wckey"""
_OF_CONTAINERS_AND_SEGMENTS = "container container-id SEGMENT_SIZE=segment"
_VARIABLES: dict[Tool, dict[str, str]] = {
    "sbatch": {
        "SLURM": "clusters hint",
        "SBATCH": f"""{_VARIABLES_OF_ALL} {_OF_CONTAINERS_AND_SEGMENTS} ARRAY_INX=array batch distribution error export
            get-user-env ignore-pbs input job-name no-requeue open-mode output requeue wait wait-all-nodes""",
    },
    "salloc": {
        "SLURM": "clusters hint",
        "SALLOC": f"""{_VARIABLES_OF_ALL} {_OF_CONTAINERS_AND_SEGMENTS} bell immediate KILL_CMD=kill-command no-bell
            wait-all-nodes""",
    },
    "srun": {
        "SLURM": f"""{_VARIABLES_OF_ALL} bcast bcast-exclude compress container container-id cpu-bind cpus-per-task
            dependency disable-status distribution epilog exact EXPORT_ENV=export external-launcher immediate job-name
            JOB_NUM_NODES=nodes KILL_BAD_EXIT=kill-on-bad-exit LABELIO=label MPI_TYPE=mpi
            NCORES_PER_SOCKET=cores-per-socket NPROCS=ntasks NSOCKETS_PER_NODE=sockets-per-node ntasks ntasks-per-core
            ntasks-per-gpu ntasks-per-node ntasks-per-tres oom-kill-step open-mode overlap prolog REMOTE_CWD=chdir
            resv-ports send-libs STDERRMODE=error STDINMODE=input STDOUTMODE=output task-epilog task-prolog threads
            UNBUFFEREDIO=unbuffered wait WORKING_DIR=chdir""",
        "SRUN": f"{_OF_CONTAINERS_AND_SEGMENTS} cpus-per-task DEBUG=verbose error EXPORT_ENV=export input output",
    },
}
_SWITCHED_ON = re.compile(r"(?i)|yes|[+-]?0*[1-9][0-9]*")


class OptionSpec(NamedTuple):
    """An option that a command takes."""

    name: str
    value: Literal["", "=", "?"]  # it takes none, needs one, or may have one
    short: str = ""


class Dialect(NamedTuple):
    """Which options this site's commands take."""

    release: Release | None = None
    plugin_options: tuple[OptionSpec, ...] | None = None  # None: there was no sbatch to ask


@cache
def options_of(tool: Tool, release: Release | None = None) -> dict[str, OptionSpec]:
    """The options that a command takes in this release, or in any, by name."""
    found = {}
    entries = " ".join(entries for tools, entries in _BY_TOOLS.items() if tool in tools.split())
    for name, value, short, since, before in _ENTRY.findall(entries):
        if release is None or release in Releases(_release(since or "0.0"), _release(before or "99.0")):
            found[name] = OptionSpec(name, value, short)
    return found


def _release(text: str) -> Release:
    major, minor = text.split(".")
    return int(major), int(minor)


def belongs_elsewhere(name: str, tool: Tool) -> bool:
    """Whether another of the three commands takes this option and `tool` does not."""
    return name not in options_of(tool) and any(name in options_of(other) for other in ("salloc", "sbatch", "srun"))


def plugin_options(help_text: str, release: Release | None) -> tuple[OptionSpec, ...]:
    """The options in `sbatch --help` that Slurm itself does not have."""
    takes: dict[str, Literal["", "=", "?"]] = {"": "", "=": "=", "[=": "?"}
    return tuple(
        OptionSpec(name, takes[value])
        for name, value in re.findall(r"(?m)^\s+(?:-\w, +)?--([\w-]+)(=|\[=)?", help_text)
        if name not in options_of("sbatch", release)
    )


@cache
def variables_of(tool: Tool, release: Release | None = None) -> dict[str, str]:
    """The environment variables that set options, weakest first, each with its option."""
    found = {}
    for start, entries in _VARIABLES[tool].items():
        for entry in entries.split():
            end, _, option = entry.rpartition("=")
            if option in options_of(tool, release):
                found[f"{start}_{end or option.upper().replace('-', '_')}"] = option
    return found


class InheritedOption(NamedTuple):
    variable: str
    value: str  # as the option would have it


def inherited_options(
    tool: Tool, environment: Mapping[str, str], release: Release | None = None
) -> dict[str, InheritedOption]:
    """The options that the environment sets, by name."""
    if tool == "srun" and "SLURM_JOB_ID" in environment:  # they describe that job, and are not the user's wishes
        return {}
    found = {}
    for variable, name in variables_of(tool, release).items():
        value = environment.get(variable)
        if value is None:
            continue
        is_switch = not options_of(tool, release)[name].value
        if _SWITCHED_ON.fullmatch(value) and (is_switch or name == "requeue"):
            found[name] = InheritedOption(variable, FLAG)
        elif not is_switch:
            found[name] = InheritedOption(variable, value)
    return found
