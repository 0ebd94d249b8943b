"""How likely the site is to take each part of a request: from what sites do, its queue, lessons and its answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import log, prod
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.gpus.catalogue import says_something
from gputui.lint.guidance import share_of
from gputui.model.site_answer import Lesson, Part, SiteAnswer
from gputui.suggest.spelling.parts import ABSENT, ANY, amount, share_of_sites
from gputui.suggest.spelling.refusals import Clues
from gputui.suggest.spelling.wish import Wish

_LED_TO, _SEEN_IN_QUEUE, _GOT_FURTHER = 0.97, 0.9, 0.96
_LACKS_THE_USUAL = 0.55  # of a request without what nearly all jobs in the queue have
_TAKEN_WITH_A_FLAW, _NEW_TO_OLD_WORDS = 0.9, 0.4
_LEAST_ODDS, _MOST_ODDS = 0.04, 2.0
_RULED_OUT = 0.05
_A_NODES_SHARE = 0.93
_FEATURES = 3
REFUSED_BEFORE, _REFUSED_FOR_ANOTHER_JOB = 0.15, 0.3
_TAKEN_BEFORE, _TAKEN_FOR_ANOTHER_JOB = 0.98, 0.88


class Evidence(NamedTuple):
    """One answer. A request that was taken has clues only if its job has a flaw."""

    parts: frozenset[Part]
    clues: Clues | None
    refusal: SiteAnswer | None

    @property
    def words(self) -> str:
        return self.refusal.words if self.refusal else ""


class Trust:
    """The chance that the site takes each part of a request."""

    def __init__(self, beliefs: Mapping[Part, float], evidence: Sequence[Evidence]) -> None:
        """`beliefs` stand in for how often sites take a part. Each refusal then shares its blame among its parts."""
        self._chances = dict(beliefs)
        for answer in evidence:
            if answer.clues:
                self._follow(answer.clues)
        self._credit_progress(evidence)
        for answer in evidence:
            if not answer.refusal:
                self._raise(answer.parts, _TAKEN_WITH_A_FLAW if answer.clues else 1)
        first_to_hear: dict[str, frozenset[Part]] = {}
        for answer in evidence:
            if answer.clues:
                common = first_to_hear.setdefault(answer.words, answer.parts) if answer.words else answer.parts
                self._blame(answer.parts, answer.clues, common)

    def of(self, parts: Iterable[Part]) -> float:
        return prod(map(self._chance, sorted(parts)))  # in one order, so that ties break alike in every run

    def _follow(self, clues: Clues) -> None:
        """Trusts what an answer asks for, and distrusts what it forbids."""
        for at, lead in enumerate(clues.leads):
            implied = [Part(lead.aspect, ANY)] if lead.value.startswith("--") else []
            self._raise([lead, *implied], _LED_TO - at / 100)
        self._chances |= dict.fromkeys(clues.ruled_out, _RULED_OUT)

    def _credit_progress(self, evidence: Sequence[Evidence]) -> None:
        """Trusts a change after which the site objected to something else."""
        for earlier, later in pairwise(evidence):
            changed = later.parts - earlier.parts
            is_next_rule = later.clues and not later.clues.is_vague and earlier.words != later.words
            if later.clues and is_next_rule and len(later.clues.unnamed(changed)) == len(changed):
                self._raise(changed, _GOT_FURTHER)
        if evidence and (last := evidence[-1].clues) and not last.is_vague:  # so only what it names is changed next
            self._raise(last.unnamed(evidence[-1].parts), _GOT_FURTHER)

    def _chance(self, part: Part) -> float:
        return self._chances.get(part) or share_of_sites(part)

    def _odds_against(self, part: Part) -> float:
        """The odds that a part is refused, bounded so that none is beyond suspicion and none outweighs the clues."""
        return min(_MOST_ODDS, 1 / self._chance(part) - 1) + _LEAST_ODDS if self._chance(part) < 1 else 0

    def _raise(self, parts: Iterable[Part], least: float) -> None:
        self._chances |= {part: max(least, self._chance(part)) for part in parts}

    def _blame(self, parts: frozenset[Part], clues: Clues, common: frozenset[Part]) -> None:
        """Shares an answer's blame among its parts, by how little each was trusted and how the clues point at it.

        The `common` parts were in an earlier request that got the same words.
        """
        weights = {part: clues.weight_of(part) * (1 if part in common else _NEW_TO_OLD_WORDS) for part in sorted(parts)}
        odds = {part: weight * self._odds_against(part) for part, weight in weights.items()}
        if total := sum(odds.values()):
            self._chances |= {part: max(1e-3, self._chance(part) * (1 - own / total)) for part, own in odds.items()}


# Before any answer


@remembered
def first_beliefs(cluster: Cluster) -> dict[Part, float]:
    """What the cluster itself suggests. A site that demands a number of CPUs mostly wants a GPU's share of a node."""
    with_gpus = cluster.topology.by_hardware(cluster.topology.having("gpu"))
    shares = {amount("cpus", share_of(hardware).cpus): _A_NODES_SHARE for hardware, _ in with_gpus}
    return shares | _seen_in_queue(cluster)


def _seen_in_queue(cluster: Cluster) -> dict[Part, float]:
    """What the GPU jobs in the queue suggest. They show as the plugin left them, so this only orders the guesses."""
    jobs = [job.needs for job in cluster.jobs if any(gres.name == "gpu" for gres in job.needs.gres)]
    counts = Counter[Part]()
    for needs, times in Counter(jobs).items():
        gpus = next(gres for gres in needs.gres if gres.name == "gpu")
        parts = [Part("partition", f"={needs.partition}"), Part("qos", f"={needs.qos}")]
        parts += [Part("qos", f"={needs.qos.rpartition('_')[2]}"), amount("cpus", needs.cpus / gpus.total)]
        parts += _not_lacking(needs.constraint, gpus.type)
        counts.update(dict.fromkeys(parts, times))
    beliefs: dict[Part, float] = {}
    for part, count in counts.items():
        if part.name is None:
            beliefs |= {part: _LACKS_THE_USUAL} if count >= 0.9 * len(jobs) else {}
        elif part.aspect != "cpus" or count >= 0.5 * len(jobs):
            beliefs[part] = _SEEN_IN_QUEUE + 0.05 * count / len(jobs)
    return beliefs


def _not_lacking(constraint: str, type: str | None) -> Iterator[Part]:
    """The parts that a job with this constraint and GPU type does without."""
    features = [name for name in constraint.split("&") if name]
    yield from (Part("constraint", "no card" if says_something(name) else f"no {name}") for name in features)
    if type:
        yield Part("type", ABSENT)


@remembered
def likely_features(cluster: Cluster) -> list[str]:
    """The features of GPU nodes that a site is likeliest to demand, but for the cards' own."""
    topology = cluster.topology
    shares = {name: (topology.with_feature(name) & topology.having("gpu")).bit_count() for name in topology.features}
    names = [name for name, nodes in shares.items() if nodes and not says_something(name)]
    return sorted(names, key=lambda name: (name != "gpu", "gpu" not in name, -shares[name]))[:_FEATURES]


# From the lessons of earlier searches


class Distance(NamedTuple):
    """How unlike a wish is to the request that a lesson is about."""

    is_other_tool: bool  # a shell against a batch job
    gpus: int
    time: float

    @property
    def is_none(self) -> bool:
        return not any(self)


def distance(wish: Wish, lesson: Lesson) -> Distance:
    times = max(1, wish.resources.minutes) / max(1, lesson.minutes)
    return Distance(lesson.is_shell != wish.is_shell, abs(lesson.gpus - wish.gpus), abs(log(times)))


def beliefs_from(wish: Wish, lessons: Sequence[Lesson]) -> dict[Part, float]:
    """How likely the site is to take each part. The nearest lesson that has met a part decides."""
    beliefs: dict[Part, float] = {}
    for lesson in sorted(lessons, key=lambda lesson: distance(wish, lesson))[::-1]:
        beliefs |= dict.fromkeys(_done_without(lesson, beliefs), _TAKEN_BEFORE)
        beliefs |= _taught_by(lesson, distance(wish, lesson))
    return beliefs


def _done_without(lesson: Lesson, parts: Iterable[Part]) -> list[Part]:
    """Which of these absent features and options the lesson's request lacked too. It lists only those in question."""
    present = {(part.aspect, part.name if part.aspect == "constraint" else None) for part in lesson.taken}
    absences = (part for part in parts if part.lacked not in (None, "card") or part.value == ABSENT)
    return [part for part in absences if (part.aspect, part.lacked) not in present]


def _taught_by(lesson: Lesson, away: Distance) -> dict[Part, float]:
    # Where this very wish needed another value, leaving the option out is not tried ahead of that again.
    skipped = {Part(part.aspect, ABSENT) for part in lesson.refused if away.is_none}
    beliefs = {}
    for part in (part for part in lesson.refused | skipped | lesson.taken if part.aspect != "time"):
        # Which partition or QOS suits depends on the job, while the way to write an option does not.
        is_one_queue = part.aspect in ("partition", "qos") and part.name is not None
        if part in lesson.taken:
            beliefs[part] = _TAKEN_FOR_ANOTHER_JOB if is_one_queue and not away.is_none else _TAKEN_BEFORE
        elif not (is_one_queue and away.is_other_tool):
            beliefs[part] = REFUSED_BEFORE if away.is_none else _REFUSED_FOR_ANOTHER_JOB
    return beliefs


def is_flaw_known(wish: Wish, lessons: Sequence[Lesson]) -> bool:
    """Whether a search for such a job has failed to mend its flaw already."""
    alike = [lesson for lesson in lessons if distance(wish, lesson)[:2] == (False, 0)]
    return bool(alike) and min(alike, key=lambda lesson: distance(wish, lesson)).is_flawed
