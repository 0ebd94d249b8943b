"""Rules on whether the launchers on several nodes can find each other, and those on one node keep apart."""

import re
from collections.abc import Iterator

from gputui.lint.body.job import JobBody, for_each_run
from gputui.lint.body.launchers import ACCELERATE, DEEPSPEED, LauncherCall
from gputui.lint.body.runs import ProgramRun, TaskSpread, count_of
from gputui.lint.body.workers import reaches_nodes, workers_of
from gputui.lint.shell.commands import VariableUse, Word
from gputui.model.codes import Code
from gputui.model.findings import Finding

_RANKS = ("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_RANK_VARIABLES = ("RANK", "NODE_RANK", "LOCAL_RANK", "PET_NODE_RANK")
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0)(:.*)?")
_LOCAL_URL = re.compile(r"--(?:dist.url|init.method)[ =]tcp://(localhost|127\.0\.0\.1):")
_NO_NODE = re.compile(r"\$(SLURM_(JOB_)?NODELIST|SLURM_SUBMIT_HOST)(:.*)?")
_NODE_RANGE = re.compile(r"(\d{1,9})(?::(\d{1,9}))?")
_PORT = re.compile(r"(?:.*:)?([1-9][0-9]{0,4})")
_GPUS_OF_A_LARGE_NODE = 8


@for_each_run
def nodes_meet(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    """Checks that a run on several nodes is told of all of them, of its rank, and of where to meet."""
    launch, nodes = run.launch, run.spread.nodes if run.spread else 1
    if not launch:
        yield from _of_a_plain_program(body, run)
        return
    least, reached = _awaited_nodes(launch)[0], _nodes_at_hand(body, run)
    if least and reached and least > reached:
        has = "srun starts it on" if reached < body.layout.nodes else "the job has"
        message = f"{launch.launcher.name} waits for {least} nodes, and {has} {reached}"
        yield Finding(Code.LAUNCHER_TASKS, message, run.line)
    elif nodes > 1 and launch.launcher is DEEPSPEED:
        if launch.options.complete and not launch.options.has(*DEEPSPEED.hosts, *DEEPSPEED.nodes):
            yield from _unjoined(body, run, launch, nodes)
    elif nodes > 1 and launch.launcher.joins_by_options:
        yield from _of_joining_options(body, run, launch, nodes)


def _awaited_nodes(launch: LauncherCall) -> tuple[int | None, int | None]:
    """The least and the most nodes that the launcher waits for, as in --nnodes=2:4."""
    awaited = launch.options.value(*launch.launcher.nodes)
    found = _NODE_RANGE.fullmatch(awaited.value or "") if awaited else None
    return (int(found[1]), int(found[2] or found[1])) if found else (None, None)


def _of_joining_options(body: JobBody, run: ProgramRun, launch: LauncherCall, nodes: int) -> Iterator[Finding]:
    """Checks a launcher of which a copy runs on each node, and which only its options tell of the others."""
    (launcher, options, _), most = launch, _awaited_nodes(launch)[1]
    if options.has("standalone") or most == 1 or (not options.has(*launcher.nodes) and _is_all_told(launch)):
        yield from _unjoined(body, run, launch, nodes)
    elif most and most < nodes:
        message = (
            f"{launcher.name} starts on {nodes} nodes and is told of {most}, so the others wait or fail; "
            'give it "$SLURM_NNODES"'
        )
        yield Finding(Code.UNUSED_NODES, message, run.line)
    elif _is_all_told(launch) and not options.has(*launcher.rank, *launcher.address, "rdzv-backend"):
        address = "master-addr" if "master-addr" in launcher.address else launcher.address[0]
        message = (
            f"{launcher.name} on each node takes itself for the first, and waits for the others; "
            f"give it --{address} and --{launcher.rank[0]}"
        )
        yield Finding(Code.UNJOINED_NODES, message, run.line)
    else:
        yield from _same_rank(run, launch, nodes)
        yield from _address(body, run, launch)
        yield from _random_port(run, launch)


def _nodes_at_hand(body: JobBody, run: ProgramRun) -> int | None:
    """The nodes on which the launcher runs, or which other copies of it may run on."""
    job = body.layout.nodes if body.nodes_are_sure else max(body.layout.tasks, body.resources.max_nodes)
    is_alone = run.srun and body.is_only_main(run) and not run.command.background and not reaches_nodes(body, run)
    return run.spread.nodes if run.spread and is_alone and body.nodes_are_sure else max(job, body.layout.nodes)


def _is_all_told(launch: LauncherCall) -> bool:
    """Whether all of the launcher's options are in sight."""
    return launch.options.complete and not launch.options.has(*launch.launcher.settings_file)


def _unjoined(body: JobBody, run: ProgramRun, launch: LauncherCall, nodes: int) -> Iterator[Finding]:
    launcher, options, _ = launch
    if body.mentions("SLURM_(PROC|NODE)ID") and not options.has(*launcher.rank):
        return  # each node is given work of its own
    if options.has("standalone"):
        message = (
            f"with --standalone each of the {nodes} nodes runs a training of its own. "
            f"For one training, use --nnodes={nodes} and --rdzv_endpoint"
        )
        yield Finding(Code.LAUNCHER_TASKS, message, run.line, downgrade_to_warning=True)
    else:
        message = (
            f"{launcher.name} is told of no other node, so each of the {nodes} runs a training of its own. "
            f"For one training, give it --{launcher.nodes[0]}={nodes} and the first node's address"
        )
        yield Finding(Code.UNJOINED_NODES, message, run.line)


def _hands_out_ranks(launch: LauncherCall) -> bool:
    backend = launch.options.value("rdzv-backend")
    return backend is not None and backend.value != "static"


def _expanded_early(word: Word) -> VariableUse | None:
    """The rank variable in a word that the batch shell expanded, and not each task's own."""
    is_fixed = word.value is not None or any(unknown.kind == "inherited" for unknown in word.unknowns)
    return next((source for source in word.came_from(*_RANKS) if not source.under and is_fixed), None)


def _rank_expanded_early(run: ProgramRun, variable: str, tasks: int) -> str:
    return (
        f"the batch shell expands ${variable} before {run.starter_name} starts, so {tasks} tasks get the same rank. "
        f"Leave that to each task: {run.starter_name} bash -c '… ${variable} …'"
    )


def _same_rank(run: ProgramRun, launch: LauncherCall, nodes: int) -> Iterator[Finding]:
    if _hands_out_ranks(launch):
        return
    option, rank = launch.launcher.rank[0], launch.options.value(*launch.launcher.rank)
    is_probable = not _is_all_told(launch)
    advice = f"Give each its own: srun bash -c '… --{option}=$SLURM_NODEID …'"
    if rank and (early := _expanded_early(rank)):
        message = _rank_expanded_early(run, early.name, nodes)
    elif rank and rank.number is not None:
        message = f"all {nodes} nodes get --{option}={rank.number}, and wait for the other ranks. {advice}"
    elif not rank and not is_probable:
        message = f"without --{option} all {nodes} nodes are rank 0, and wait for the other ranks. {advice}"
        is_probable = launch.launcher is ACCELERATE  # it has a default file of settings
    else:
        return
    yield Finding(Code.SAME_RANK, message, run.line, downgrade_to_warning=is_probable)


def _hosts_in(word: Word) -> list[str]:
    """The lines of `scontrol show hostnames` that a word holds."""
    is_of_hosts = any(unknown.kind == "other-host" for unknown in word.unknowns)
    return re.findall(r"(?m)^\$\{node\d+\}", word.text) if is_of_hosts else []


def host_list_as_one_host(body: JobBody) -> Iterator[Finding]:
    """Finds the names of all nodes in the place of one, as after `hosts=("$names")`.

    Unquoted, the second name is then taken for the program.
    """
    for command in body.commands:
        starter = command.started_by("srun", "ssh")
        if not starter or command.conditional:
            continue
        host = next(iter(starter.operands), None) or starter.value("nodelist")
        wants_one = starter.kind == "ssh" or 1 in (count_of(starter, "nodes"), count_of(starter, "ntasks"))
        programs = (*command.words[:1], *(inner.words[0] for inner in command.starters))
        runs_a_host = any(_hosts_in(word) == [word.text] for word in programs)
        if host and (runs_a_host or (wants_one and len(_hosts_in(host)) > 1)):
            message = (
                f"{starter.name} gets the names of all the nodes where one is meant. "
                "Make an array of them, without quotes: hosts=($(scontrol show hostnames))"
            )
            yield Finding(Code.HOST_LIST, message, starter.line)
            return


def _address(body: JobBody, run: ProgramRun, launch: LauncherCall) -> Iterator[Finding]:
    launcher, address = launch.launcher, launch.options.value(*launch.launcher.address)
    if address:
        yield from _wrong_address(body, address, run.line, any_node_serves=_hands_out_ranks(launch))
    elif _is_all_told(launch):
        why = f"without --{launcher.address[0]}, {launcher.name} on each node looks for the others on its own"
        yield _never_meet(why, run.line, is_probable=launcher is ACCELERATE)


def _never_meet(why: str, line: int, is_probable: bool = False) -> Finding:
    message = f"{why}. Before srun, take the first node's: $(scontrol show hostnames | head -n 1)"
    return Finding(Code.RENDEZVOUS_ADDRESS, message, line, downgrade_to_warning=is_probable)


def _is_another_machine(address: str) -> str:
    return f"{address} is another machine on each node, so they never meet"


def _random_port(run: ProgramRun, launch: LauncherCall) -> Iterator[Finding]:
    port = launch.options.value("rdzv-endpoint", *launch.launcher.port)
    if port and not launch.launcher.is_server and any(source.under for source in port.came_from("RANDOM", "$")):
        message = "each node draws a port of its own here, so they never meet. Draw it before srun"
        yield Finding(Code.RENDEZVOUS_ADDRESS, message, run.line)


def _wrong_address(body: JobBody, address: Word, line: int, any_node_serves: bool = False) -> Iterator[Finding]:
    kinds, host = {unknown.kind for unknown in address.unknowns}, address.text.partition(":")[0]
    if _LOOPBACK.fullmatch(address.text):
        yield _never_meet(_is_another_machine(host), line)
    elif len(_hosts_in(address)) > 1:
        yield _never_meet("this address holds the names of all the nodes", line)
    elif "own-host" in kinds:
        yield _never_meet("each node fills in its own name here, so they never meet", line)
    elif found := _NO_NODE.fullmatch(address.text):
        yield _never_meet(f"${found[1]} is not the name of one of the job's nodes", line)
    elif "other-host" in kinds and not any_node_serves:
        yield _never_meet("rank 0 listens on the job's first node, and this names another", line)
    elif address.value and host and not body.resources.nodelist and not any_node_serves:
        yield _never_meet(f"the job's first node need not be {host}", line, is_probable=True)


def _of_a_plain_program(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    """Checks the tasks of a program with no launcher. What it makes of its ranks is unseen, so these are warnings."""
    spread = run.spread
    if not spread or spread.tasks < 2:
        return
    found = [*_early_rank_in_words(run, spread)]
    if spread.nodes > 1:
        found += [*_early_rank_in_variables(body, run, spread), *_address_of_a_plain_program(body, run)]
    yield from (finding._replace(downgrade_to_warning=True) for finding in found[:1])


def _early_rank_in_words(run: ProgramRun, spread: TaskSpread) -> Iterator[Finding]:
    # Under a binding, 0 is the right GPU for every task.
    differs = {"SLURM_LOCALID": not run.own_gpus and spread.tasks_per_node > 1, "SLURM_NODEID": spread.nodes > 1}
    for early in filter(None, map(_expanded_early, run.command.words)):
        if differs.get(early.name, True):
            yield Finding(Code.SAME_RANK, _rank_expanded_early(run, early.name, spread.tasks), run.line)


def _early_rank_in_variables(body: JobBody, run: ProgramRun, spread: TaskSpread) -> Iterator[Finding]:
    # A script may set them anew, and a program that is handed its own rank has no need of them.
    has_own_rank = any(use.under for word in run.command.words for use in word.came_from(*_RANKS))
    if not run.is_python or has_own_rank or body.mentions("(?i)lightning"):
        return
    for name in _RANK_VARIABLES:
        if (value := run.command.exported(name)) and (early := _expanded_early(value)):
            yield Finding(Code.SAME_RANK, _rank_expanded_early(run, early.name, spread.tasks), early.line)


def _address_of_a_plain_program(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    address = run.command.variables.get("MASTER_ADDR")
    if address and address.exported:
        yield from _wrong_address(body, address.value, address.line)
    if url := _LOCAL_URL.search(" ".join(word.text for word in run.command.words)):
        yield _never_meet(_is_another_machine(url[1]), run.line)


def _told_port(body: JobBody, run: ProgramRun) -> Word | None:
    """The port on which a run listens, or an address that ends in it."""
    if not run.launch:
        is_group = (run.spread and run.spread.tasks > 1) or (run.gpus or 0) > 1
        told = run.arguments.value("dist-url", "init-method") or run.command.exported("MASTER_PORT")
        return told if is_group and run.is_python else None
    launcher, options, _ = run.launch
    workers = workers_of(body, run)
    is_alone = launcher is ACCELERATE and (workers.on_a_node if workers else run.gpus) == 1
    if options.has("standalone") or is_alone:
        return None
    if told := options.value("rdzv-endpoint", *launcher.port):
        return told
    has_default = launcher.default_port and options.complete and not options.has(*launcher.settings_file)
    return Word(str(launcher.default_port), "") if has_default else None


def _port_number(port: Word | None) -> int | None:
    found = _PORT.fullmatch(port.text) if port else None
    return int(found[1]) if found else None


def _is_one_for_the_array(port: Word) -> bool:
    """Whether a port comes from the id of the whole array, and from nothing that tells its tasks apart."""
    from_outside = {source.name for source in port.sources if source.name.startswith(("SLURM", "RANDOM", "$"))}
    return from_outside == {"SLURM_ARRAY_JOB_ID"} and all(unknown.kind == "symbol" for unknown in port.unknowns)


def port_of_array_tasks(body: JobBody) -> Iterator[Finding]:
    at_once = (body.request.get("array") or "").partition("%")[2]
    if body.resources.array.tasks < 2 or at_once == "1" or body.resources.exclusive is not None:
        return
    gpus, verdict = body.layout.gpus_per_node or 0, body.context.verdict
    on_nodes = [fit.hardware.count("gpu") for fit in verdict.fits] if verdict else []
    if not gpus or 2 * gpus > max(on_nodes, default=_GPUS_OF_A_LARGE_NODE):
        return
    for run in body.main_runs:
        port = _told_port(body, run)
        if port and (_port_number(port) or _is_one_for_the_array(port)):
            message = _array_shares_port(_port_number(port))
            yield Finding(Code.SHARED_PORT, message, run.line, downgrade_to_advice=not on_nodes and gpus > 2)


def _array_shares_port(port: int | None) -> str:
    if port is None:
        return (
            "all tasks of the array have one $SLURM_ARRAY_JOB_ID, so two on a node listen on one port; "
            "use $SLURM_JOB_ID"
        )
    return (
        f"two tasks of the array can share a node, and both listen on port {port}. "
        "Derive it from the job's id: $((20000 + SLURM_JOB_ID % 10000))"
    )


def port_of_background_runs(body: JobBody) -> Iterator[Finding]:
    listening: set[int] = set()
    runs = {run.command: run for run in body.runs if run.launch and not run.command.conditional}
    for command in body.commands if body.layout.nodes == 1 and len(runs) > 1 else ():
        if command.name in ("wait", "kill", "pkill"):
            listening.clear()
        elif command in runs and (port := _port_number(_told_port(body, runs[command]))):
            if port in listening:
                message = f"a run in the background already listens on port {port}; give each its own"
                yield Finding(Code.SHARED_PORT, message, command.line)
            if command.background and not command.started_by("function"):
                listening.add(port)


RULES = (host_list_as_one_host, nodes_meet, port_of_array_tasks, port_of_background_runs)
