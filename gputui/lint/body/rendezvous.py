"""Whether the launchers on several nodes can find each other, and those on one node keep apart."""

import re
from collections.abc import Iterator

from gputui.lint.body.launchers import ACCELERATE, DEEPSPEED, Launch
from gputui.lint.body.reading import Body, for_each_step
from gputui.lint.body.steps import Spread, Step, count_of
from gputui.lint.body.workers import reaches_nodes
from gputui.lint.shell.model import Source, Word
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said, old

_RANKS = ("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_RANK_VARIABLES = ("RANK", "NODE_RANK", "LOCAL_RANK", "PET_NODE_RANK")
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0)(:.*)?")
_LOCAL_URL = re.compile(r"--(?:dist.url|init.method)[ =]tcp://(localhost|127\.0\.0\.1):")
_NO_NODE = re.compile(r"\$(SLURM_(JOB_)?NODELIST|SLURM_SUBMIT_HOST)(:.*)?")
_NODE_RANGE = re.compile(r"(\d{1,9})(?::(\d{1,9}))?")


@for_each_step
def nodes_meet(body: Body, step: Step) -> Iterator[Finding]:
    launch, spread = step.launch, step.spread
    if not launch:
        yield from _of_a_plain_program(body, step)
        return
    awaited = launch.options.value(*launch.launcher.nodes)
    found = _NODE_RANGE.fullmatch(awaited.value or "") if awaited else None
    least, most = (int(found[1]), int(found[2] or found[1])) if found else (None, None)
    reached = _nodes_at_hand(body, step)
    if least and reached and least > reached:
        fact = Said("launcher-awaits-nodes", launcher=launch.launcher.name, wanted=least, nodes=reached)
        if reached < body.layout.nodes:
            fact = Said("launcher-awaits-step", launcher=launch.launcher.name, wanted=least, nodes=reached)
        yield Finding(Code.LAUNCHER_TASKS, fact, step.line)
    elif spread and spread.nodes > 1 and launch.launcher is DEEPSPEED:
        if launch.options.complete and not launch.options.has(*DEEPSPEED.hosts, *DEEPSPEED.nodes):
            yield from _unjoined(body, step, launch, spread.nodes)
    elif spread and spread.nodes > 1 and launch.launcher.joins_by_options:
        if launch.options.has("standalone") or most == 1 or (not awaited and _is_all_told(launch)):
            yield from _unjoined(body, step, launch, spread.nodes)
        elif most and most < spread.nodes:
            fact = Said("launcher-leaves-nodes", launcher=launch.launcher.name, wanted=most, nodes=spread.nodes)
            yield Finding(Code.UNUSED_NODES, fact, step.line)
        elif _is_told_no_meeting(launch):
            launcher = launch.launcher
            address = "master-addr" if "master-addr" in launcher.address else launcher.address[0]
            fact = Said("nodes-know-no-meeting", launcher=launcher.name, rank=launcher.rank[0], address=address)
            yield Finding(Code.UNJOINED_NODES, fact, step.line)
        else:
            yield from _same_rank(step, launch, spread.nodes)
            yield from _address(body, step, launch)
            yield from _random_port(step, launch)


def _nodes_at_hand(body: Body, step: Step) -> int | None:
    """Those on which the launcher runs, or which other copies of it may run on."""
    job = body.layout.nodes if body.nodes_are_sure else max(body.layout.tasks, body.resources.max_nodes)
    is_alone = step.srun and body.main_steps == [step] and not step.command.background and not reaches_nodes(body, step)
    return step.spread.nodes if step.spread and is_alone and body.nodes_are_sure else max(job, body.layout.nodes)


def _is_all_told(launch: Launch) -> bool:
    return launch.options.complete and not launch.options.has(*launch.launcher.settings_file)


def _is_told_no_meeting(launch: Launch) -> bool:
    return _is_all_told(launch) and not launch.options.has(
        *launch.launcher.rank, *launch.launcher.address, "rdzv-backend"
    )


def _unjoined(body: Body, step: Step, launch: Launch, nodes: int) -> Iterator[Finding]:
    if body.mentions("SLURM_(PROC|NODE)ID") and not launch.options.has(*launch.launcher.rank):
        return  # each node is given work of its own
    if launch.options.has("standalone"):
        yield Finding(
            Code.LAUNCHER_TASKS, Said("standalone-on-nodes", nodes=nodes), step.line, downgrade_to_warning=True
        )
    else:
        fact = Said("nothing-joins-nodes", launcher=launch.launcher.name, option=launch.launcher.nodes[0], nodes=nodes)
        yield Finding(Code.UNJOINED_NODES, fact, step.line)


def _hands_out_ranks(launch: Launch) -> bool:
    backend = launch.options.value("rdzv-backend")
    return backend is not None and backend.value != "static"


def _expanded_early(word: Word) -> Source | None:
    is_fixed = word.value is not None or any(unknown.kind == "inherited" for unknown in word.unknowns)
    return next((source for source in word.came_from(*_RANKS) if not source.under and is_fixed), None)


def _same_rank(step: Step, launch: Launch, nodes: int) -> Iterator[Finding]:
    if _hands_out_ranks(launch):
        return
    launcher, rank = launch.launcher, launch.options.value(*launch.launcher.rank)
    is_probable = not _is_all_told(launch)
    if rank and (source := _expanded_early(rank)):
        fact = Said("rank-expanded-early", variable=source.name, starter=_starter(step), copies=nodes)
    elif rank and rank.number is not None:
        fact = Said("rank-is-fixed", option=launcher.rank[0], rank=rank.number, nodes=nodes)
    elif not rank and not is_probable:
        fact = Said("rank-is-missing", option=launcher.rank[0], nodes=nodes)
        is_probable = launcher is ACCELERATE  # it has a default file of settings
    else:
        return
    yield Finding(Code.SAME_RANK, fact, step.line, downgrade_to_warning=is_probable)


def ranks_of_a_loop(body: Body) -> Iterator[Finding]:
    """Where a loop starts a launcher on each node."""
    seen: set[tuple[int, str]] = set()
    for step in body.steps if body.layout.nodes > 1 else ():
        launch = step.launch
        if not launch or not step.command.background or _hands_out_ranks(launch) or step.spread != Spread(1, 1):
            continue
        rank = launch.options.number(*launch.launcher.rank)
        if rank is not None and (launch.options.number(*launch.launcher.nodes) or 1) > 1:
            start = step.line, " ".join(word.text for word in step.command.words)
            if start in seen:
                yield Finding(
                    Code.SAME_RANK, Said("loop-repeats-rank", option=launch.launcher.rank[0], rank=rank), step.line
                )
            seen.add(start)


def _hosts_in(word: Word) -> list[str]:
    """The lines of `scontrol show hostnames` that it holds."""
    is_of_hosts = any(unknown.kind == "other-host" for unknown in word.unknowns)
    return re.findall(r"(?m)^\$\{node\d+\}", word.text) if is_of_hosts else []


def host_list_as_one_host(body: Body) -> Iterator[Finding]:
    """As after `hosts=("$names")`. Unquoted, the second name is then taken for the program."""
    for command in body.commands:
        starter = command.started_by("srun", "ssh")
        if not starter or command.conditional:
            continue
        host = next(iter(starter.operands), None) or starter.value("nodelist")
        wants_one = starter.kind == "ssh" or 1 in (count_of(starter, "nodes"), count_of(starter, "ntasks"))
        programs = (*command.words[:1], *(inner.words[0] for inner in command.starters))
        runs_a_host = any(_hosts_in(word) == [word.text] for word in programs)
        if host and (runs_a_host or (wants_one and len(_hosts_in(host)) > 1)):
            yield Finding(Code.HOST_LIST, Said("hosts-as-one", starter=starter.name), starter.line)
            return


def _starter(step: Step) -> str:
    return step.starter.name if step.starter else "srun"


def _address(body: Body, step: Step, launch: Launch) -> Iterator[Finding]:
    launcher, address = launch.launcher, launch.options.value(*launch.launcher.address)
    if address and (fact := _wrong_address(body, address, any_node_serves=_hands_out_ranks(launch))):
        yield Finding(
            Code.RENDEZVOUS_ADDRESS, fact, step.line, downgrade_to_warning=old(fact).kind == "address-is-named"
        )
    elif not address and _is_all_told(launch):
        fact = Said("address-is-missing", launcher=launcher.name, option=launcher.address[0])
        yield Finding(Code.RENDEZVOUS_ADDRESS, fact, step.line, downgrade_to_warning=launcher is ACCELERATE)


def _random_port(step: Step, launch: Launch) -> Iterator[Finding]:
    port = launch.options.value("rdzv-endpoint", *launch.launcher.port)
    if port and not launch.launcher.is_server and any(source.under for source in port.came_from("RANDOM", "$")):
        yield Finding(Code.RENDEZVOUS_ADDRESS, Said("port-is-drawn-on-each-node"), step.line)


def _wrong_address(body: Body, address: Word, any_node_serves: bool = False) -> Message | None:
    kinds = {unknown.kind for unknown in address.unknowns}
    if _LOOPBACK.fullmatch(address.text):
        return Said("address-is-local", address=address.text.partition(":")[0])
    if len(_hosts_in(address)) > 1:
        return Said("address-is-a-list")
    if "own-host" in kinds:
        return Said("address-is-own-host")
    if found := _NO_NODE.fullmatch(address.text):
        return Said("address-is-no-node", variable=found[1])
    if "other-host" in kinds and not any_node_serves:
        return Said("address-is-other-node")
    if (host := (address.value or "").partition(":")[0]) and not body.resources.nodelist and not any_node_serves:
        return Said("address-is-named", address=host)
    return None


def _of_a_plain_program(body: Body, step: Step) -> Iterator[Finding]:
    if not step.spread or step.spread.tasks < 2:
        return
    command, tasks = step.command, step.spread.tasks
    # Under a binding, 0 is the right GPU for every task.
    differs = {
        "SLURM_LOCALID": not step.own_gpus and step.spread.tasks_per_node > 1,
        "SLURM_NODEID": step.spread.nodes > 1,
    }
    for source in filter(None, map(_expanded_early, command.words)):
        if differs.get(source.name, True):
            fact = Said("rank-expanded-early", variable=source.name, starter=_starter(step), copies=tasks)
            yield Finding(Code.SAME_RANK, fact, step.line, downgrade_to_warning=True)
            return
    # A script may set them anew, and a program that is handed its own rank has no need of them.
    has_own_rank = any(source.under for word in command.words for source in word.came_from(*_RANKS))
    reads_them = step.is_python and not has_own_rank and not body.mentions("(?i)lightning")
    for name in _RANK_VARIABLES if step.spread.nodes > 1 and reads_them else ():
        if (value := command.exported(name)) and (early := _expanded_early(value)):
            fact = Said("rank-expanded-early", variable=early.name, starter=_starter(step), copies=tasks)
            yield Finding(Code.SAME_RANK, fact, early.line, downgrade_to_warning=True)
            return
    address = command.variables.get("MASTER_ADDR")
    if address and address.exported and step.spread.nodes > 1 and (wrong := _wrong_address(body, address.value)):
        yield Finding(Code.RENDEZVOUS_ADDRESS, wrong, address.line, downgrade_to_warning=True)
    elif step.spread.nodes > 1 and (url := _LOCAL_URL.search(" ".join(word.text for word in command.words))):
        yield Finding(
            Code.RENDEZVOUS_ADDRESS, Said("address-is-local", address=url[1]), step.line, downgrade_to_warning=True
        )
