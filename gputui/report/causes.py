"""The words for why a request waits or never starts."""

from gputui.model.findings import NodeNames
from gputui.model.format import amount, count, duration, listed, resource_noun, size, sizes_apart
from gputui.model.node import GPU_GRES
from gputui.model.units import UNLIMITED
from gputui.report.phrases import Wordings, where
from gputui.verdict.result import Shortfall


def _you_have(names: tuple[str, ...] | None) -> str:
    return f"; you have {listed(names)}" if names else ""


def _any_of(names: frozenset[str] | None) -> str:
    return listed(sorted(names or ()), "or")


def _have(nodes: NodeNames) -> str:
    return f"{where(nodes)} {'has' if nodes.number == 1 else 'have'}"


def _are(nodes: NodeNames) -> str:
    return f"{where(nodes)} {'is' if nodes.number == 1 else 'are'}"


def _place(partition: str) -> str:
    return partition or "the cluster"


def _max_time(partition: str, time: Shortfall, by_default: bool) -> str:
    asked = "no limit at all (which --time=0 means)" if time.asked >= UNLIMITED else duration(time.asked)
    how = "without --time your account or QOS gives the job" if by_default else "you ask for"
    return f"{partition} allows {duration(time.allowed)}, and {how} {asked}"


def _max_memory(partition: str, allowed: int, asked: int, by_default: bool) -> str:
    how = "without --mem or --mem-per-cpu, Slurm counts this as" if by_default else "this comes to"
    most, total = sizes_apart(allowed, asked)
    return f"{partition} allows {most} of RAM on a node, and {how} {total}"


def _busy(nodes: NodeNames, lack: Shortfall | None) -> str:
    busy = f"{_are(nodes)} busy"
    if lack is None:
        return busy
    if lack.resource == "mem":
        asked, free = sizes_apart(lack.asked, lack.allowed)
        return f"{busy}: it takes {asked} of RAM, with {free} free"
    return f"{busy}: it takes {amount(lack.resource, lack.asked)}, with {lack.allowed} free"


WORDINGS: Wordings = {
    # Access
    "user-has-no-account": lambda link: (
        "you have no Slurm account here, and jobs need one: ask your group's leader or the cluster's support"
        f"{f' ({link})' if link else ''} to add you"
    ),
    "account-not-yours": lambda account, partition, yours: (
        f"you may not use the account {account}{f' in {partition}' if partition else ''}{_you_have(yours)}"
    ),
    "qos-list-of-one": lambda: "a list of QOS needs two different names",
    "qos-list-too-new": lambda: "a list of QOS needs Slurm 24.11 or later",
    "no-such-qos": lambda qos, yours: f"there is no QOS {qos}{_you_have(yours)}",
    "qos-not-yours": lambda account, qos, yours: f"your account {account} may not use the QOS {qos}{_you_have(yours)}",
    "no-such-reservation": lambda name: f"there is no reservation {name}",
    "reservation-not-yours": lambda name: f"the reservation {name} is not for you",
    "needs-reservation": lambda partition: f"{partition} takes jobs only with --reservation",
    "partition-drains": lambda partition, state: f"the partition {partition} takes no new jobs ({state})",
    "partition-for-root": lambda partition: f"only root may submit to {partition}",
    "partition-for-groups": lambda partition, allowed: f"{partition} is only for the group {_any_of(allowed)}",
    "partition-for-accounts": lambda partition, allowed, account: (
        f"{partition} {f'is only for the account {_any_of(allowed)}' if allowed else 'bars some accounts'}, "
        f"and yours is {account}"
    ),
    "partition-for-qos": lambda partition, allowed, qos: (
        f"{partition} {f'takes only the QOS {_any_of(allowed)}, not' if allowed else 'bars the QOS'} {qos}"
    ),
    # Names that the cluster does not know
    "no-such-partition": lambda name, spelling, known: (
        f"there is no partition {name}; " + (f"did you mean {spelling}?" if spelling else f"there are {listed(known)}")
    ),
    "no-default-partition": lambda: "the cluster has no default partition, so name one",
    "no-such-feature": lambda feature, spelling: (
        f"no node has the feature {feature}" + (f"; it is spelt {spelling} here" if spelling else "")
    ),
    "no-such-nodes": lambda names: f"there is no node {listed(names, 'or', 3)}",
    "cluster-lacks-gres": lambda name: f"this cluster has no {'GPUs' if name == 'gpu' else f'GRES named {name}'}",
    "gpus-undeclared": lambda: "this cluster declares no GPUs to Slurm, so a job asks for whole nodes that have them",
    "partition-lacks-gpus": lambda partition: f"nothing shows that the nodes of {_place(partition)} have such GPUs",
    "gres-type-misspelt": lambda type, spelling: (
        ("types are case-sensitive" if spelling.lower() == type.lower() else "no such type")
        + f": {type} is spelt {spelling} here"
    ),
    "card-has-no-type": lambda card: f"Slurm has no type for the {card} cards here, so they cannot be asked for by one",
    "no-such-gres-type": lambda name, type, types: (
        f"no {'GPU' if name in GPU_GRES else name} has the type {type}; "
        + (f"there are {listed(types)}" if types else "none has a type")
    ),
    # The cluster's and the partition's rules
    "array-index-too-high": lambda index, size: (
        f"an array's indices must stay under {size:,} here, and yours reach {index:,}"
    ),
    "max-tasks-per-node": lambda tasks: f"a node takes at most {tasks} tasks here",
    "needs-cons-tres": lambda option, select: (
        f"--{option} needs select/cons_tres, and this cluster runs select/{select}"
    ),
    "nodelist-longer-than-nodes": lambda named, nodes: (
        f"--nodelist demands all {named} nodes that it names, but --nodes is {nodes}"
    ),
    "begin-unreadable": lambda error: f"--begin: {error}",
    "partition-max-nodes": lambda partition, allowed, asked: (
        f"a job in {partition} may have {count(allowed, 'node')}, not {asked}"
    ),
    "partition-min-nodes": lambda partition, least, asked: (
        f"a job in {partition} needs at least {least} nodes, not {asked}"
    ),
    "partition-max-time": _max_time,
    "partition-max-memory": _max_memory,
    # No node could hold it
    "nodes-not-in-partition": lambda nodes, partition: f"{_are(nodes)} not in {_place(partition)}",
    "gres-is-elsewhere": lambda partition, named, resource, others: (
        f"{'' if named else 'the default partition '}{_place(partition)} has no {resource_noun(resource)}s; "
        f"they are in {listed(others, most=4)}"
    ),
    "no-node-suits": lambda partition, wants_gpu, option, value: (
        f"no node in {_place(partition)} both has {'such a GPU' if wants_gpu else 'room'} and suits --{option}={value}"
    ),
    "too-few-able-nodes": lambda needed, nodes, partition: (
        f"it needs {needed} nodes, and only {where(nodes)} in {_place(partition)} can hold a part"
    ),
    "constraint-uncombinable": lambda partition: (
        f"the nodes of {_place(partition)} cannot be combined as --constraint demands"
    ),
    "no-node-at-all": lambda partition: f"{_place(partition)} has no node for it",
    "memory-of-gpu-default": lambda: "DefMemPerGPU demands",
    "memory-as-asked": lambda written: "the memory comes to" if written is None else f"{written} is",
    "node-lacks-memory": lambda source, lack, several, nodes: (
        f"{source} {lack.asked:,} MiB{' on each node' if several else ''}; {_have(nodes)} {lack.allowed:,}"
    ),
    "node-lacks-cpus": lambda asked, several, raised, bound: (
        f"it takes {asked} CPUs{' on each node' if several else ''}"
        f"{' to cover its memory (MaxMemPerCPU)' if raised else ''}; {bound}"
    ),
    "cpus-of-partition": lambda partition, cpus: f"{partition} allows {cpus} on a node",
    "cpus-of-nodes": lambda nodes, cpus: f"{_have(nodes)} {cpus}",
    "cpus-in-whole-sockets": lambda nodes, cpus: f"{_have(nodes)} {cpus} in whole sockets",
    "cpus-beside-gpus": lambda nodes, cpus: f"{_have(nodes)} {cpus} beside the GPUs (enforce-binding)",
    "node-lacks-gres": lambda lack, nodes: (
        f"it takes {amount(lack.resource, lack.asked)} on one node; {_have(nodes)} {lack.allowed}"
    ),
    "gpu-lacks-shares": lambda lack: (
        f"it takes {amount(lack.resource, lack.asked)} on one node; "
        f"one GPU, which all must come from, has {lack.allowed}"
    ),
    "node-lacks-tmp": lambda lack, nodes: f"--tmp asks for {size(lack.asked)}; {_have(nodes)} {size(lack.allowed)}",
    "node-lacks-sockets": lambda lack, nodes: (
        f"--sockets-per-node asks for {lack.asked}; {_have(nodes)} {lack.allowed}"
    ),
    # What it waits for
    "held-until-release": lambda: "--hold keeps it until you run `scontrol release`",
    "held-until-begin": lambda begin: f"--begin keeps it until {begin:%Y-%m-%d %H:%M}",
    "depends-on-jobs": lambda jobs: f"it depends on job{'s' if len(jobs) > 1 else ''} {listed(jobs)}",
    "reservation-not-begun": lambda name: f"the reservation {name} has not begun",
    "partition-down": lambda name: f"the partition {name} is down, until an administrator brings it back",
    "out-of-service": lambda nodes, reason: (
        f"{_are(nodes)} out of service{f' ({reason})' if reason else ''}, until an administrator brings "
        f"{'it' if nodes.number == 1 else 'them'} back"
    ),
    "blocker": lambda name, is_reservation: f"the {'reservation' if is_reservation else 'queued job'} {name}",
    "room-is-taken": lambda nodes, owner: f"{_have(nodes)} room, but it is kept for {owner}",
    "room-ends-too-soon": lambda nodes, owner, minutes, endless: (
        f"{_have(nodes)} room, but {owner} takes that in {duration(minutes)}, "
        f"and yours {'has no time limit' if endless else 'is longer'}"
    ),
    "beyond-backfill": lambda nodes, own: (
        f"{_have(nodes)} room, but the scheduler does not look so far down the queue: "
        + ("too many of your own jobs are ahead" if own else "too many jobs are ahead")
    ),
    "nodes-completing": lambda nodes: f"{_are(nodes)} finishing a job or rebooting",
    "nodes-reserved": lambda nodes: f"{_are(nodes)} reserved",
    "nodes-are-busy": _busy,
    "boots-first": lambda: "its node has to boot first, which takes minutes",
    "preempts-first": lambda: "it preempts running jobs first",
}
