"""What to ask for next time: more of what a job died for lack of, or less of what it left unused."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Pause, no_pause
from gputui.gpus.kinds import GpuKind
from gputui.jobs.logs.details import Details
from gputui.jobs.logs.diagnosis import Cure, Diagnosis
from gputui.jobs.pace import Pace
from gputui.model.base import UNLIMITED
from gputui.model.choices import UserChoices
from gputui.model.format import duration, size
from gputui.model.job import array_of
from gputui.model.job_record import JobRecord
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.suggest.defaults import complete
from gputui.suggest.fixes import fixes_for
from gputui.suggest.gpu_choice import Changes, Suits, gpu_item, on_any_of, restrict_to_gpu, with_gpu
from gputui.suggest.loss import USUAL_MAKER, Goal, least_loss, least_vram
from gputui.suggest.partitions import reachable, usable_kinds
from gputui.suggest.search import Built, Candidate, Judge, Search
from gputui.syntax import hostlist
from gputui.syntax.quantities import write_size, write_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Verdict

HEADROOM = 1.25
CURED_BY_A_CARD = (Cure.LARGER_CARD, Cure.UNSHARED_CARD, Cure.NEWER_CARD, Cure.BFLOAT16_CARD, Cure.SUPPORTED_CARD)
_OLDEST_IN_NEW_BUILDS = 7.0  # compute capability
_FIRST_WITH_BFLOAT16 = 8.0
_OFTEN_TOO_NEW = 8.9  # builds that are some years old end before this capability
_MOST_CARDS_TRIED = 6  # once there is one to wait for
_MOST_TIMES_TRIED = 3


class Failure(NamedTuple):
    """A job or an array's task that died, and why."""

    job: JobRecord
    diagnosis: Diagnosis
    pace: Pace | None = None  # of its progress bar, where it ran out of time


class NextRequest(NamedTuple):
    """The request with which to run a job again."""

    request: Request
    verdict: Verdict
    moves: bool = False  # to other cards, or to another partition
    bad_nodes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # such as what the cause demands, and cannot be had


def kinds_used(cluster: Cluster, usage: Usage) -> list[GpuKind]:
    """The kinds of GPU that a job ran on: several, where its nodes have several and the request named none."""
    return kinds_on(cluster, _resources(cluster, usage.request), cluster.topology.named(usage.nodes))


def kinds_used_by(cluster: Cluster, usage: Usage, job: JobRecord) -> list[GpuKind]:
    """The same for any task of that array, which may have had other cards."""
    return kinds_used(cluster, replace(usage, nodes=job.nodes or usage.nodes))


def tasks_by_cause(failures: Sequence[Failure]) -> list[str]:
    """Such as "tasks 0-2,7: out of GPU memory"."""
    by_cause: dict[str, set[int]] = {}
    for failure in failures:
        by_cause.setdefault(failure.diagnosis.headline, set()).update(failure.job.id.tasks)
    return [f"{_tasks_named(tasks)}: {cause}" for cause, tasks in by_cause.items()]


def _tasks_named(tasks: set[int]) -> str:
    listed = array_of(tasks)
    return f"{len(tasks):,} tasks" if len(listed) > 30 else f"task{'s' * (len(tasks) > 1)} {listed}"


def by_cure(cluster: Cluster, usage: Usage, failures: Sequence[Failure]) -> list[list[Failure]]:
    """Groups an array's failed tasks by what would cure them, and where that is a card, by the one that they had."""
    groups: dict[object, list[Failure]] = {}
    for failure in failures:
        cure = failure.diagnosis.cure
        cards = kinds_used_by(cluster, usage, failure.job) if cure in CURED_BY_A_CARD else ()
        groups.setdefault((cure, *(kind.key for kind in cards)), []).append(failure)
    return list(groups.values())


def with_more_cpus(cluster: Cluster, wanted: NextRequest, usage: Usage) -> NextRequest:
    """The request with twice the CPUs that the job had and at least 4 for each GPU, as far as its nodes have them."""
    had = _resources(cluster, usage.request).cpus_per_task
    usual = math.ceil(had * 4 * usage.gpus / max(1, usage.cpus))
    for cpus in (max(2 * had, usual), 2 * had, math.ceil(1.5 * had)):
        request = wanted.request.edited({"cpus-per-task": str(cpus)})
        if (verdict := judge(cluster, request)).outcome != "never":
            return wanted._replace(request=request, verdict=verdict)
    return wanted


def after_success(cluster: Cluster, usage: Usage, pause: Pause = no_pause) -> NextRequest:
    """The job's request, cut to what it used, with some headroom."""
    trimmed = usage.request.edited(_what_it_used(usage, _resources(cluster, usage.request)))
    request, verdict = _on_the_same_card(cluster, usage, trimmed, pause)
    if verdict.outcome == "never" and (fixes := fixes_for(cluster, request, verdict, pause=pause)):
        return NextRequest(fixes[0].request, fixes[0].verdict, _moves(request, fixes[0].request))
    return NextRequest(request, verdict)


def _what_it_used(usage: Usage, resources: Resources) -> Changes:
    nodes = max(1, len(usage.nodes))
    changes: Changes = {}
    if usage.peak_memory is not None:
        fullest = usage.peak_node_memory or usage.peak_memory / nodes
        needed = _whole_gib(max(2048, fullest * HEADROOM))
        # What it had was enough. Slurm's figure may count the file cache, and shared pages once for each process.
        if not usage.memory or needed < usage.memory / nodes:
            changes["mem"] = write_size(needed)
    if (cpu := usage.cpu_efficiency) is not None:
        tasks = resources.tasks or nodes * (resources.tasks_per_node or 1)
        needed = max(math.ceil(cpu * usage.cpus * HEADROOM), 2 * usage.gpus, 1)
        changes["cpus-per-task"] = str(max(1, math.ceil(min(usage.cpus, needed) / tasks)))
    if usage.state == "COMPLETED" and usage.runs == 1:  # a run that resumes another tells nothing of the time needed
        quarter_hours = max(1, math.ceil(usage.seconds / 60 * 1.5 / 15))
        changes["time"] = write_time(min(usage.limit_minutes or 2**30, quarter_hours * 15))
    return changes


def _on_the_same_card(cluster: Cluster, usage: Usage, request: Request, pause: Pause) -> Built:
    kinds = kinds_used(cluster, usage)
    if not gpu_item(request):
        return complete(cluster, UserChoices(request, as_written=True), pause)
    same = kinds[0].key if len(kinds) == 1 and "constraint" not in request else None
    return complete(cluster, UserChoices(request, same), pause)


def after_failure(
    cluster: Cluster,
    usage: Usage,
    failures: Sequence[Failure],
    unasked: Collection[str] = (),
    pause: Pause = no_pause,
    *,
    time_cap: int | None = None,
) -> NextRequest:
    """The job's request, with more of what it died for lack of.

    `failures` are the job's, or those of an array's tasks, whose demands add up. `unasked` options were defaults.
    """
    retry, cures = _Retry(cluster, usage, unasked, pause), {failure.diagnosis.cure for failure in failures}
    request, bad_nodes = usage.request, [node for failure in failures for node in _bad_nodes(cluster, failure)]
    if bad_nodes:
        excluded = (*_resources(cluster, request).exclude, *bad_nodes)
        request = request.edited({"exclude": hostlist.compress(dict.fromkeys(excluded)), "nodelist": None})
    elif Cure.OTHER_NODE in cures:
        retry.notes.append(f"nothing tells which of {hostlist.compress(usage.nodes)} was at fault, so none is excluded")
    found, suits = retry.on_a_suitable_card(request, failures)
    if Cure.MORE_RAM in cures and usage.memory:
        found = retry.with_more_ram(found, suits, usage.memory // max(1, len(usage.nodes)))
    if Cure.MORE_TIME in cures and usage.limit_minutes:
        late = [failure for failure in failures if failure.diagnosis.cure is Cure.MORE_TIME]
        found = retry.with_more_time(found, suits, usage.limit_minutes, late, time_cap)
    minutes, had = _resources(cluster, found.request).minutes, usage.limit_minutes or 0
    if 0 < minutes < had:
        retry.notes.append(f"that card can be had for {duration(minutes)} at most, and the job had {duration(had)}")
    return found._replace(bad_nodes=tuple(bad_nodes), notes=tuple(retry.notes))


def _least_minutes(failure: Failure) -> int:
    """The time that it ran, and that its progress bar still foretold. 0 without a bar."""
    return math.ceil((failure.pace.run + failure.pace.left) / 60) if failure.pace else 0


def _is_paced_whole(failure: Failure) -> bool:
    return bool(failure.pace and failure.pace.spans_the_job)


def _minutes_next_time(failure: Failure, had: int) -> int:
    """What its pace asks for, with headroom. Where that may be too little, at least twice what it had."""
    step = 60 if _least_minutes(failure) > 480 else 15 if _least_minutes(failure) > 30 else 1
    by_pace = math.ceil(_least_minutes(failure) * HEADROOM / step) * step
    return max(by_pace, had + 1 if _is_paced_whole(failure) else 2 * had)


def _bad_nodes(cluster: Cluster, failure: Failure) -> Sequence[str]:
    job, diagnosis, _ = failure
    if diagnosis.cure is not Cure.OTHER_NODE:
        return ()
    if diagnosis.details.node:
        return [diagnosis.details.node]
    return [node.name for node in cluster.nodes if node.name in job.nodes and not node.accepts_jobs]


class _Retry:
    """The steps towards a failed job's next request. Each adds to `notes` what it could not get."""

    def __init__(self, cluster: Cluster, usage: Usage, unasked: Collection[str], pause: Pause) -> None:
        self._cluster, self._usage, self._unasked = cluster, usage, unasked
        self._had_a_share = any(kind.gres != "gpu" for kind in kinds_used(cluster, usage))
        self._on_whole_cards = replace(usage, request=with_gpu(usage.request, "gpu")) if self._had_a_share else usage
        goal = Goal(vram_gb=least_vram(kinds_used(cluster, self._on_whole_cards)), wants_whole=True)
        self._judge = Judge(cluster, goal, pause=pause)
        self.notes: list[str] = []

    def on_a_suitable_card(self, request: Request, failures: Sequence[Failure]) -> tuple[NextRequest, Suits]:
        """The request on a card that cures all of these, or else on its own; and the cards that it may move to."""
        cures = {failure.diagnosis.cure for failure in failures}
        demands = list(filter(None, map(self._card_demanded, failures)))
        if Cure.A_GPU in cures and not gpu_item(request):
            request = with_gpu(request, spelling=self._cluster.site.gpu_option)
            demands.append(lambda kind: kind.is_whole)

        def cures_all(kind: GpuKind) -> bool:
            return all(demand(kind) for demand in demands)

        moved = self._on_another_card(request, cures_all, may_cut_time=True) if demands else None
        if demands and not moved:
            self.notes.append(
                "no larger card is known to take this job, so it must use less VRAM first"
                if cures & {Cure.LARGER_CARD, Cure.UNSHARED_CARD}
                else "no other card here is known to suit it, so the program has to change first"
            )

        def suits(kind: GpuKind) -> bool:
            return not self._judge.goal.vram_lost(kind) and (not moved or cures_all(kind))

        # The tasks of an array may have had several kinds of card, and may get any of them again.
        usage = replace(self._usage, nodes=()) if failures[0].job.in_array else self._usage
        found = moved or NextRequest(*_on_the_same_card(self._cluster, usage, request, self._judge.pause))
        if found.verdict.outcome == "never":
            found = self._on_another_card(request, suits, may_cut_time=False) or found
        return found, suits

    def with_more_ram(self, found: NextRequest, suits: Suits, mib: int) -> NextRequest:
        def has_more(resources: Resources) -> bool:
            return bool(resources.memory and resources.memory.mib > mib)

        larger = self._with_more(found, {"mem": write_size(_whole_gib(2 * mib))}, suits, has_more)
        if not larger:
            self.notes.append(f"no node gives this job more than its {size(mib)} of RAM")
        return larger or found

    def with_more_time(
        self, found: NextRequest, suits: Suits, minutes: int, late: Sequence[Failure], cap: int | None
    ) -> NextRequest:
        wanted = min(max(_minutes_next_time(failure, minutes) for failure in late), cap or UNLIMITED)
        more: Changes = {"time": write_time(wanted)}
        longer = self._with_more(found, more, suits, lambda new: new.minutes > minutes) if wanted > minutes else None
        advice = f"so {self._cluster.site.checkpoint_advice}"
        has = _resources(self._cluster, longer.request).minutes if longer else minutes
        if needed := max(map(_least_minutes, late)):
            least = "about" if any(map(_is_paced_whole, late)) else "at least"
            short = f", and it can have only {duration(has)}, {advice}" if has < needed else ""
            self.notes.append(f"at the pace of its progress bar, a whole run takes {least} {duration(needed)}{short}")
        elif not longer:
            self.notes.append(f"this job can have no more than its {duration(minutes)}, {advice}")
        return longer or found

    def _with_more(
        self, found: NextRequest, more: Changes, suits: Suits, has_more: Callable[[Resources], bool]
    ) -> NextRequest | None:
        """That much or else, here or elsewhere, as much as is allowed."""
        cluster, (request, verdict) = self._cluster, self._judge(found.request.edited(more)).built
        if verdict.outcome != "never":
            return found._replace(request=request, verdict=verdict)
        fixes = fixes_for(cluster, request, verdict, suits, pause=self._judge.pause)
        for fix in sorted(fixes, key=lambda fix: _moves(request, fix.request)):
            if _same_counts(cluster, request, fix.request) and has_more(_resources(cluster, fix.request)):
                return NextRequest(fix.request, fix.verdict, found.moves or _moves(request, fix.request))
        return None

    def _card_demanded(self, failure: Failure) -> Suits | None:
        """Tells the cards that would cure the job, if another card than its own would."""
        diagnosis = failure.diagnosis
        if diagnosis.cure not in CURED_BY_A_CARD:
            return None
        used = kinds_used_by(self._cluster, self._on_whole_cards, failure.job)
        if diagnosis.cure not in (Cure.LARGER_CARD, Cure.UNSHARED_CARD):
            return _card_of_another_age(diagnosis, used)
        larger = _larger_card(diagnosis.details, used)
        if self._had_a_share:  # others use the rest of it
            return lambda kind: kind in used or larger(kind)
        return larger if diagnosis.cure is Cure.LARGER_CARD else None

    def _on_another_card(self, request: Request, suits: Suits, *, may_cut_time: bool) -> NextRequest | None:
        """Tries with all that the job had, then without its defaults, then with as much time as there is."""
        if not (asked := gpu_item(request)):
            return None
        count = asked.item.count if asked.item.name == "gpu" else 1
        request = with_gpu(request, "gpu", None, count).edited({"constraint": None, "nodelist": None})
        forms = [request, request.edited(dict.fromkeys(self._unasked))] if self._unasked else [request]
        limits: set[int] = set()
        for form in forms:
            search = _CardSearch(self._judge, form, suits, self._unasked)
            if found := search.best():
                return found
            limits |= search.time_limits()
        long_enough = [limit for limit in limits if may_cut_time and limit * 60 > self._usage.seconds]
        for minutes in sorted(long_enough, reverse=True)[:_MOST_TIMES_TRIED]:
            for form in forms:
                shorter = form.edited({"time": write_time(minutes)})
                if found := _CardSearch(self._judge, shorter, suits, self._unasked).best():
                    return found
        return None


class _OnCard(NamedTuple):
    choices: UserChoices
    is_a_step_down: bool = False


class _CardSearch(Search[_OnCard, tuple[bool, bool]]):
    """Finds the smallest suitable card that starts now, though waiting is better than a step down."""

    def __init__(self, judge: Judge, request: Request, suits: Suits, unasked: Collection[str]) -> None:
        super().__init__(judge)
        self._request, self._suits, self._unasked = request, suits, unasked

    def best(self) -> NextRequest | None:
        able = (candidate for _, candidate in self.run() if candidate.verdict.outcome != "never")
        return next((NextRequest(*candidate.built, moves=True) for candidate in able), None)

    def time_limits(self) -> set[int]:
        """The limits, in minutes, that stood in the search's way."""
        causes = (cause for _, candidate in self.found for cause in candidate.verdict.causes)
        return {short.allowed for cause in causes for short in cause.shortfalls if short.resource == "time"}

    def leads(self) -> Iterator[_OnCard]:
        cluster, request = self.cluster, self._request
        kinds = [kind for kind in usable_kinds(cluster) if kind.gres == "gpu" and self._suits(kind)]
        kinds.sort(key=lambda kind: kind.identity.least_gb)
        good = [kind for kind in kinds if not self._is_a_step_down(kind)]
        yield from (_OnCard(UserChoices(request, kind.key)) for kind in good)
        if _resources(cluster, request).min_nodes > 1 and len(good) > 1:  # it may need the nodes of several kinds
            for kind in {kind.type: kind for kind in good if kind.type}.values():
                yield _OnCard(UserChoices(restrict_to_gpu(cluster, request, kind, reachable(cluster), self._suits)))
            if mixed := on_any_of(cluster, request, reachable(cluster), good.__contains__):
                yield _OnCard(UserChoices(mixed))
        yield from (_OnCard(UserChoices(request, kind.key), True) for kind in kinds if kind not in good)

    def candidates(self, lead: _OnCard) -> Iterator[Candidate]:
        """The builder's request for that card, giving up more and more of where the job was."""
        request = lead.choices.request
        left_out = dict.fromkeys(name for name in self._unasked if name not in request)
        for given_up in ("", "partition", "qos", "reservation"):
            if given_up and given_up not in request:
                continue
            request = request.edited({given_up: None})
            built = complete(self.cluster, UserChoices(request, lead.choices.kind), self.judge.pause)
            # Slurm's defaults apply again to what was left out, and not the builder's.
            yield self.judge(built.request.edited(left_out)) if left_out else self.judge.with_verdict(*built)

    def order(self, lead: _OnCard, candidate: Candidate) -> tuple[bool, bool]:
        return candidate.verdict.outcome == "never", candidate.verdict.outcome != "starts"

    def ends_lead(self, lead: _OnCard, candidate: Candidate, number: int) -> bool:
        return candidate.verdict.outcome == "starts"

    def is_settled(self, next_lead: _OnCard) -> bool:
        outcome = self.found[0].candidate.verdict.outcome if self.found else "never"
        has_tried_enough = next_lead.is_a_step_down or self.leads_followed >= _MOST_CARDS_TRIED
        return outcome == "starts" or (outcome != "never" and has_tried_enough)

    def _is_a_step_down(self, kind: GpuKind) -> bool:
        """Whether it is a slice, has less VRAM than before, or is too old for today's builds."""
        is_too_old = (_capability(kind) or math.inf) < _OLDEST_IN_NEW_BUILDS
        return is_too_old or any(least_loss(self.goal, [kind], self.goal.shape).of_the_card)


def _larger_card(details: Details, used: Sequence[GpuKind]) -> Suits:
    """Tells the larger cards of the same maker, with bfloat16 as before. Any other would be the next cause of death."""
    had, makers = _vram_had(details, used), frozenset({kind.maker or USUAL_MAKER for kind in used} or {USUAL_MAKER})
    least = had * 1024 + details.lacking_mib if details.lacking_mib else details.least_mib
    goal = Goal(
        vram_gb=int(max(had, least / 1024)) + 1,
        makers=makers,
        needs_bf16=bool(used) and all(kind.has_bf16 for kind in used),
    )

    def is_larger(kind: GpuKind) -> bool:
        holds = goal.is_met_by(kind) and kind.identity.holds(0, math.ceil(least))
        return bool(had and (kind.maker or USUAL_MAKER in makers) and holds)

    return is_larger


def _vram_had(details: Details, used: Sequence[GpuKind]) -> float:
    """The GB of the job's card as sold, or 0. The log's figure picks among the sizes that the node may have."""
    sizes = [size for kind in used for size in kind.identity.sizes]
    if not details.card_mib:
        return max(sizes, default=0)
    reported = details.card_mib / 1024
    return min((size for size in sizes if size >= reported), default=max(sizes, default=reported * 1.08))


def _card_of_another_age(diagnosis: Diagnosis, used: Sequence[GpuKind]) -> Suits:
    """Tells the cards whose compute capability the program runs on."""
    details = diagnosis.details
    had = details.card_capability or max(filter(None, map(_capability, used)), default=None)
    lowest, highest = details.lowest_capability, details.highest_capability
    if diagnosis.cure is Cure.BFLOAT16_CARD:
        lowest = _FIRST_WITH_BFLOAT16
    if had and not (lowest or highest):
        if diagnosis.cure is Cure.SUPPORTED_CARD and had >= _OFTEN_TOO_NEW:
            lowest, highest = _OLDEST_IN_NEW_BUILDS, _OFTEN_TOO_NEW - 0.1
        else:
            lowest = max(_FIRST_WITH_BFLOAT16, math.floor(had) + 1)

    def suits(kind: GpuKind) -> bool:
        capability = _capability(kind)
        if not capability or not (lowest or highest) or capability == had:
            return False
        return (lowest or 0) <= capability <= (highest or math.inf)

    return suits


def _capability(kind: GpuKind) -> float | None:
    return kind.identity.card and kind.identity.card.capability


def _same_counts(cluster: Cluster, request: Request, other: Request) -> bool:
    """Whether both have the same numbers of nodes, tasks and GPUs, which a script is written for."""

    def counts(options: Request) -> tuple[int, int, int]:
        resources, asked = _resources(cluster, options), gpu_item(options)
        return resources.min_nodes, resources.tasks_per_node, asked.item.count if asked else 0

    return counts(request) == counts(other)


def _moves(request: Request, other: Request) -> bool:
    return not other.changes_from(request).keys() <= {"mem", "time", "cpus-per-task"}


def _resources(cluster: Cluster, request: Request) -> Resources:
    return parse_resources(request, cluster.config.version)


def _whole_gib(mib: float) -> int:
    return math.ceil(mib / 1024) * 1024
