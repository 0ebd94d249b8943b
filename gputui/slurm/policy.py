"""Reads `scontrol show config`, `partitions` and `reservations`: the rules that a cluster sets."""

import re
from datetime import tzinfo
from functools import lru_cache
from math import inf
from typing import Literal

from gputui.model.base import UNLIMITED
from gputui.model.cluster import Access, Backfill, Config, JobRules, Memory, Partition, PriorityRules, Reservation
from gputui.model.findings import Problem
from gputui.model.releases import BACKFILL_TESTS_100_JOBS, NEWEST, Release, read_release
from gputui.slurm.records import Fields, access, fields_of, read_each, timestamp, whole, words
from gputui.syntax import hostlist
from gputui.syntax.gres import pairs, tres
from gputui.syntax.quantities import slurm_time

_SETTING = re.compile(r"(?m)^\s*(\w+) *= *(.*?)\s*$")
_WEIGHT = re.compile(r"(-?[0-9.]+)([kmgtp]?)", re.IGNORECASE)


@lru_cache(1)  # every refresh has the same text
def seconds_remembered(config: str) -> float:
    """How long the controller knows a job that has ended, by the text of `scontrol show config`."""
    found = re.search(r"(?m)^MinJobAge\s*= (\d+)", config)
    return (int(found[1]) or float("inf")) if found else 0


def read_config(text: str) -> Config:
    fields: Fields = {
        key: value for key, value in _SETTING.findall(text) if value.lower() not in ("(null)", "none", "")
    }
    if not fields.keys() & {"ClusterName", "SLURM_VERSION", "SelectType"}:
        raise ValueError("it is not the output of `scontrol show config`")

    def flags(key: str) -> frozenset[str]:
        return frozenset(words(fields.get(key, "").lower()))

    def plugin(key: str, default: str) -> str:
        return fields.get(key, default).rpartition("/")[2]

    version = read_release(fields.get("SLURM_VERSION", ""))
    return Config(
        rules=_rules(fields),
        name=fields.get("ClusterName", ""),
        version=version,
        boot_time=fields.get("BOOT_TIME", ""),
        select_type=plugin("SelectType", "cons_tres"),
        enforce_partition_limits=fields.get("EnforcePartLimits", "NO").upper(),
        enforce=flags("AccountingStorageEnforce"),
        has_accounting=plugin("AccountingStorageType", "none") != "none",
        tracked=frozenset(words(fields.get("AccountingStorageTRES", ""))),
        gres_types=frozenset(words(fields.get("GresTypes", ""))),
        private=flags("PrivateData"),
        submit_plugins=tuple(
            name
            for key in ("JobSubmitPlugins", "CliFilterPlugins")
            for name in words(fields.get(key, ""))
            if name.rpartition("/")[2] not in ("none", "logging", "syslog")
        ),
        interactive_step="use_interactive_step" in flags("LaunchParameters"),
        preempt_type=plugin("PreemptType", "none"),
        priority=PriorityRules() if plugin("PriorityType", "basic") == "basic" else _priority(fields),
        priority_flags=flags("PriorityFlags"),
        scheduler=_scheduler(fields, plugin("SchedulerType", "backfill") == "backfill", version or NEWEST),
        limits_stop_queue="assoc_limit_stop" in flags("SchedulerParameters"),
        max_array_size=_limit(fields, "MaxArraySize"),
        max_tasks_per_node=_limit(fields, "MaxTasksPerNode"),
    )


def _priority(fields: Fields) -> PriorityRules:
    def seconds(key: str, default: float) -> float:
        return 60 * slurm_time(fields[key]) if key in fields else default

    defaults = PriorityRules()
    return PriorityRules(
        age=whole(fields, "PriorityWeightAge", 0),
        association=whole(fields, "PriorityWeightAssoc", 0),
        fair_share=whole(fields, "PriorityWeightFairShare", 0),
        job_size=whole(fields, "PriorityWeightJobSize", 0),
        partition=whole(fields, "PriorityWeightPartition", 0),
        qos=whole(fields, "PriorityWeightQOS", 0),
        tres=tuple(_weight(*pair) for pair in pairs(fields.get("PriorityWeightTRES", ""))),
        max_age=seconds("PriorityMaxAge", defaults.max_age),
        period=seconds("PriorityCalcPeriod", defaults.period),
        favor_small=fields.get("PriorityFavorSmall", "").lower() == "yes",
        is_multifactor=True,
    )


def _scheduler(fields: Fields, backfills: bool, release: Release) -> Backfill:
    settings = re.findall(r"bf_(\w+)=(-?\d+)", fields.get("SchedulerParameters", "").lower())
    numbers = {key: int(value) for key, value in reversed(settings)}  # Slurm takes the first of two
    if not backfills or numbers.get("interval") == -1:
        return Backfill(interval=1, max_job_test=0)
    stated, defaults = {key: number for key, number in numbers.items() if number > 0}, Backfill()
    return Backfill(
        interval=stated.get("interval", defaults.interval),
        window=60 * stated.get("window", 0) or defaults.window,
        resolution=stated.get("resolution", defaults.resolution),
        max_job_test=stated.get("max_job_test", 100 if release in BACKFILL_TESTS_100_JOBS else defaults.max_job_test),
        max_job_user=stated.get("max_job_assoc") or stated.get("max_job_user", inf),
        max_array_tasks=numbers.get("max_job_array_resv", defaults.max_array_tasks),
        max_job_part=stated.get("max_job_part", inf),
        max_job_user_part=stated.get("max_job_user_part", inf),
        min_age_reserve=stated.get("min_age_reserve", 0),
        min_prio_reserve=stated.get("min_prio_reserve", 0),
        job_part_count_reserve=stated.get("job_part_count_reserve", inf),
    )


def _limit(fields: Fields, key: str) -> int:
    return UNLIMITED if fields.get(key, "UNLIMITED") == "UNLIMITED" else whole(fields, key)


def _memory(fields: Fields, prefix: str) -> Memory | None:
    if 0 < (mib := _limit(fields, f"{prefix}MemPerCPU")) < UNLIMITED:
        return Memory(mib, "cpu")
    return Memory(mib, "node") if 0 < (mib := _limit(fields, f"{prefix}MemPerNode")) < UNLIMITED else None


def _rules(fields: Fields) -> JobRules:
    defaults = dict(pairs(fields.get("JobDefaults", "")))
    return JobRules(
        default_memory=_memory(fields, "Def"),
        max_memory=_memory(fields, "Max"),
        cpus_per_gpu=whole(defaults, "DefCpuPerGPU", 0) or None,
        memory_per_gpu=whole(defaults, "DefMemPerGPU", 0) or None,
        select=frozenset(words(fields.get("SelectTypeParameters", "").upper())),
        preempt_mode=fields.get("PreemptMode", "OFF").upper(),
        appends_logs=fields.get("JobFileAppend", "0").lower() in ("1", "yes", "true"),
    )


def read_partitions(text: str, problems: list[Problem]) -> list[tuple[Partition, str]]:
    """Every partition, each with the hostlist of its nodes."""
    return list(read_each(text, "PartitionName", _partition, problems))


def _partition(record: str) -> tuple[Partition, str]:
    fields = fields_of(record)
    sharing, _, jobs_per_cpu = (fields.get("OverSubscribe") or fields.get("Shared", "NO")).partition(":")
    whole_nodes = sharing == "EXCLUSIVE" or fields.get("Exclusive") in ("NODE", "TOPO")
    by_user: Literal["", "user"] = (
        "user" if fields.get("ExclusiveUser") == "YES" or fields.get("Exclusive") == "USER" else ""
    )
    hosts = fields.get("AllocNodes", "ALL")
    billing = tuple(_weight(*pair) for pair in pairs(fields.get("TRESBillingWeights", "")))
    totals = {name.lower(): amount for name, amount in tres(fields.get("TRES", ""))}
    weighted_sum = sum(weight * totals.get(name, 0) for name, weight in billing)
    partition = Partition(
        name=fields["PartitionName"],
        rules=_rules(fields),
        groups=access(fields.get("AllowGroups")),
        accounts=access(fields.get("AllowAccounts"), fields.get("DenyAccounts")),
        qos_access=access(fields.get("AllowQos"), fields.get("DenyQos")),
        submit_hosts=Access(None if hosts == "ALL" else frozenset(hostlist.expand(hosts))),
        state=fields["State"],
        is_default=fields.get("Default") == "YES",
        hidden=fields.get("Hidden") == "YES",
        qos=fields.get("QoS", ""),
        max_minutes=slurm_time(fields["MaxTime"]),
        default_minutes=slurm_time(fields["DefaultTime"]) if "DefaultTime" in fields else None,
        min_nodes=whole(fields, "MinNodes", 0),
        max_nodes=_limit(fields, "MaxNodes"),
        max_cpus_per_node=_limit(fields, "MaxCPUsPerNode"),
        exclusive="node" if whole_nodes else by_user,
        jobs_per_cpu=int(jobs_per_cpu or 4) if sharing == "FORCE" else 1,
        may_share_cpus=sharing in ("YES", "FORCE") and int(jobs_per_cpu or 4) > 1,
        needs_reservation=fields.get("ReqResv") == "YES",
        root_only=fields.get("RootOnly") == "YES",
        tier=whole(fields, "PriorityTier", 1),
        job_factor=whole(fields, "PriorityJobFactor", 1),
        gpus=totals.get("gres/gpu", 0) if totals else None,
        billing=billing,
        bills_largest=0 < totals.get("billing", 0) < 0.9 * weighted_sum,
    )
    return partition, fields.get("Nodes", "")


def _weight(resource: str, text: str) -> tuple[str, float]:
    found = _WEIGHT.match(text)
    if not found:
        raise ValueError(f"{text[:40]} is not a weight")
    resource = resource.lower()
    unit: float = 1024 ** ("kmgtp".index(found[2].lower()) + (-1 if resource == "mem" else 1)) if found[2] else 1
    return resource, float(found[1]) / unit


def bare_partition(name: str) -> Partition:
    """A partition of which only the name is known."""
    return Partition(name, JobRules(), Access(), Access(), Access(), Access())


def read_reservations(text: str, zone: tzinfo | None, problems: list[Problem]) -> tuple[Reservation, ...]:
    def read(record: str) -> Reservation:
        fields = fields_of(record)
        reservation = Reservation(
            name=fields["ReservationName"],
            nodes=hostlist.expand(fields.get("Nodes", "")),
            start=timestamp(fields["StartTime"], zone),
            end=timestamp(fields["EndTime"], zone),
            active=fields.get("State") == "ACTIVE",
            cpus=dict(tres(fields.get("TRES", ""))).get("cpu", 0),
            flags=frozenset(words(fields.get("Flags", ""))),
            users=_signed(fields.get("Users")),
            groups=_signed(fields.get("Groups")),
            accounts=_signed(fields.get("Accounts")),
            partition=fields.get("PartitionName", ""),
        )
        if reservation.start is None and not reservation.active:
            problems.append(Problem("reservations", f"the start of reservation {reservation.name} cannot be read"))
        return reservation

    return tuple(read_each(text, "ReservationName", read, problems))


def _signed(names: str | None) -> Access:
    """Reads a list of names, in which a leading minus denies."""
    return access(None, names.replace(",-", ",")[1:]) if names and names.startswith("-") else access(names)
