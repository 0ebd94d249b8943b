"""Finds a spelling that the site takes: asks the likeliest, learns from the answer, and undoes what was needless."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence, Set
from math import pow, prod

from gputui.forecast.wait import Pause, no_pause
from gputui.model.request import Request
from gputui.model.site_answer import Ask, Lesson, Part, Version
from gputui.suggest.defaults import in_usual_order
from gputui.suggest.spelling.parts import OTHER_OPTIONS, Vocabulary, parts_of
from gputui.suggest.spelling.refusals import NAMED_OUTRIGHT, Clues, clues_in
from gputui.suggest.spelling.rewrites import Rewriter
from gputui.suggest.spelling.trust import (
    REFUSED_BEFORE,
    Evidence,
    Trust,
    beliefs_from,
    distance,
    first_beliefs,
    is_flaw_known,
    likely_features,
)
from gputui.suggest.spelling.verdicts import at_best, judge_at_site
from gputui.suggest.spelling.wish import Spelling, Trial, Wish

_MOST_PAST_A_FLAW, _MOST_TO_UNDO = 6, 4
# Refusals that point the same way: after so many, other causes are suspected too; and then the search gives up.
_FOLLOWED, _MOST_ON_TIME, _MOST_ALIKE = 3, 5, 10
_MOST_REASONS, _LONGEST_REASON, _BETWEEN_REASONS = 3, 160, " … "
_THRIFT_WHEN_VAGUE = 0.35  # the power of a version's worth: after a vague refusal, being taken matters most
_LIKELY_NEEDLESS, _LEAST_CHANCE = 0.35, 0.04  # the chance at which a change is undone along with others; and alone
_WORTH_ASKING = 0.03  # the least that a question must be expected to add to the worth of a version that is taken
_FAR_BEHIND = 0.02  # of the best score
_DOUBTED = 0.6


def find_spelling(
    wish: Wish,
    ask: Ask,
    lessons: Sequence[Lesson],
    start: Version | None,
    most: int,
    *,
    own_wckey: Callable[[], str],
    pause: Pause = no_pause,
) -> Spelling:
    """Asks about at most so many versions, beginning with `start` or else with what the lessons suggest."""
    asking = _Questioning(wish, ask, lessons, Rewriter(wish, own_wckey), pause)
    version: Version | None = start or (asking.guesser.first_guess() if wish.can_run else wish.plain)
    while version and asking.tries(version) and wish.can_run and len(asking.trials) < most:
        version = asking.next_version()
    return asking.result()


class _Questioning:
    """Puts versions to the site, and decides when to stop."""

    def __init__(self, wish: Wish, ask: Ask, lessons: Sequence[Lesson], rewriter: Rewriter, pause: Pause) -> None:
        self._wish, self._cluster, self._ask, self._rewriter = wish, wish.cluster, ask, rewriter
        self.guesser, self.trials = _Guesser(wish, lessons, rewriter, pause), list[Trial]()
        self._pointed = Counter[frozenset[tuple[str, float]]]()

    def tries(self, version: Version) -> bool:
        """Asks about a version, and tells whether it is of use to go on."""
        wish = self._wish
        if not wish.choices.as_written:
            version = version._replace(request=in_usual_order(version.request))
        answer = self._ask(version.request)
        if answer is None and self.trials:
            return False
        expected = version.partition if version.changed else wish.partition
        trial = Trial(version, judge_at_site(self._cluster, version.request, answer, expected))
        if trial.refusal:
            return self._goes_on_after(trial, clues_in(self._cluster, version.request, trial.refusal))
        if answer:
            flaws = wish.flaws_of(trial.verdict)
            worth = version.worth * wish.appeal_of(version.request, trial.verdict) * prod(flaw.worth for flaw in flaws)
            trial = trial._replace(worth=worth, weak_aspects=tuple(name for flaw in flaws for name in flaw.aspects))
        self.trials.append(trial)
        self.guesser.hear(
            trial, Clues(dict.fromkeys(trial.weak_aspects, NAMED_OUTRIGHT)) if trial.weak_aspects else None
        )
        return answer is not None

    def _goes_on_after(self, trial: Trial, clues: Clues) -> bool:
        """Learns from a refusal, and tells whether it is of use to go on."""
        if not self.trials and not clues.is_about_the_user:
            parts, lessons = self.guesser.parts(trial.request), self.guesser.lessons
            if any(parts <= lesson.taken and distance(self._wish, lesson).is_none for lesson in lessons):
                self.guesser.lessons = []  # the site refuses what it once took, so its rules have changed
        self._pointed.update([way := frozenset(clues.aspects.items())])
        self.trials.append(trial)
        self.guesser.hear(trial, clues.faded() if self._pointed[way] > _FOLLOWED else clues)
        most = _MOST_ON_TIME if "time" in clues.named else _MOST_ALIKE
        is_in_vain = not clues.is_vague and self._pointed[way] >= most
        return not (clues.is_about_the_user or is_in_vain or self._lacks_a_value(trial, clues))

    def _lacks_a_value(self, trial: Trial, clues: Clues) -> bool:
        """Whether the site wants nothing but an option that only the user can fill in."""
        named = clues.named
        missing = (named & OTHER_OPTIONS) - trial.request.options.keys() - {lead.aspect for lead in clues.leads}
        return bool(named) and named == missing and not any(map(self._rewriter.values_for, missing))

    def next_version(self) -> Version | None:
        trials, first = self.trials, self.trials[0]
        if first.is_good or (first.worth and is_flaw_known(self._wish, self.guesser.lessons)):
            return None
        if good := [at for at, trial in enumerate(trials) if trial.is_good]:
            best, since = max((trials[at] for at in good), key=lambda trial: trial.worth).version, len(trials) - good[0]
            fewer = self.guesser.with_fewer_changes(best) if since <= _MOST_TO_UNDO else None
            return fewer or (self.guesser.with_milder_changes(best) if since <= _MOST_TO_UNDO + 2 else None)
        taken = [at for at, trial in enumerate(trials) if trial.worth]
        return None if taken and len(trials) - taken[0] > _MOST_PAST_A_FLAW else self.guesser.next_guess()

    def result(self) -> Spelling:
        wish, first, lessons = self._wish, self.trials[0], list(self.guesser.lessons)
        best = max(self.trials, key=lambda trial: trial.worth)
        if not best.worth:
            best = self._furthest()
        refused = self._refused_parts(best)
        followed = [lesson for lesson in lessons if lesson.refused & refused and first.version.changed][:1]
        why = self._reasons(followed, best)
        if best.worth and wish.can_run:
            # What rests on an older lesson ages with it.
            learnt_at = followed[0].learnt_at if followed else self._cluster.now
            taken, minutes = self.guesser.parts(best.request), wish.resources.minutes
            lesson = Lesson(wish.is_shell, wish.gpus, minutes, taken, refused, why, not best.is_good, learnt_at)
            lessons = [lesson, *(old for old in lessons if not distance(wish, old).is_none)]
        return Spelling(first, best, why, lessons)

    def _furthest(self) -> Trial:
        """Where no version is of use: the first to meet the refusal that nothing got past."""
        first = self.trials[0]
        said = [(trial.refusal.words, trial) for trial in self.trials if trial.refusal and not trial.version.overruled]
        times = Counter(words for words, _ in said if words)
        furthest = max(said, key=lambda pair: times[pair[0]])[1] if first.refusal else first
        return furthest._replace(verdict=self._wish.holding_to_its_card(furthest.verdict))

    def _refused_parts(self, best: Trial) -> frozenset[Part]:
        guesser, refusals = self.guesser, [trial for trial in self.trials if trial.refusal]
        trust = guesser.trust() if refusals else None
        taken = guesser.parts(best.request)
        replaced = (guesser.parts(self._wish.request) | guesser.parts(self.trials[0].request)) - taken
        suspected = (part for trial in refusals for part in guesser.parts(trial.request) - taken)
        blamed = (part for part in suspected if trust and trust.of([part]) <= REFUSED_BEFORE)
        return frozenset((*(part for part in replaced if part.aspect in best.version.changed), *blamed))

    def _reasons(self, followed: list[Lesson], best: Trial) -> str:
        """The site's words on what had to change, without Slurm's own objections to our guesses."""
        before = [trial.refusal for trial in self.trials[: self.trials.index(best)]]
        heard = [answer.words for at, answer in enumerate(before) if answer and (answer.said or not at)]
        reasons = [reason for lesson in followed for reason in lesson.why.split(_BETWEEN_REASONS)]
        reasons += (
            textwrap.shorten(words[-2 * _LONGEST_REASON :], _LONGEST_REASON, placeholder="…") for words in heard
        )
        unlike = {re.sub(r"\d+", "", reason): reason for reason in reasons if reason}
        return _BETWEEN_REASONS.join([*unlike.values()][:_MOST_REASONS])


class _Guesser:
    """Picks the version of a wish that is best to ask about next: by its chance of being taken, times its worth."""

    def __init__(self, wish: Wish, lessons: Sequence[Lesson], rewriter: Rewriter, pause: Pause) -> None:
        self._wish, self._cluster, self.lessons, self._pause = wish, wish.cluster, lessons, pause
        self._rewriter, self._vocabulary = rewriter, Vocabulary()
        self._heard: list[tuple[Trial, Clues | None]] = []
        self._appeals: dict[object, float] = {}
        self._parts: dict[object, frozenset[Part]] = {}

    def hear(self, trial: Trial, clues: Clues | None) -> None:
        self._heard.append((trial, clues))

    def parts(self, request: Request) -> frozenset[Part]:
        key = (frozenset(request.options.items()), self._vocabulary)
        if key not in self._parts:
            self._parts[key] = parts_of(self._cluster, request, self._vocabulary)
        return self._parts[key]

    def first_guess(self) -> Version:
        """The likeliest version by the lessons alone. The user's options yield only to a new refusal."""
        learnt = {part.aspect for lesson in self.lessons for part in lesson.refused}
        if not learnt:
            return self._wish.plain
        return self._field(self.trust(), lambda one: one.worth, lambda _, one: not one.overruled, learnt)[0]

    def next_guess(self) -> Version | None:
        """A version that may be taken, and would then be better than any so far."""
        to_beat, clues = max(trial.worth for trial, _ in self._heard), self._heard[-1][1]
        thrift = _THRIFT_WHEN_VAGUE if clues and clues.is_vague else 1
        trust, every = self.trust(), self._pointers()
        # A plugin's words may mislead, while Slurm's own and a flaw do not.
        sure = [(trial, clues) for trial, clues in every if not (trial.refusal and trial.refusal.said)]
        for heeded in (every, sure) if sure != every else (every,):
            field = self._field(
                trust, lambda one: pow(one.worth, thrift), lambda _, one: one.worth > to_beat, heeded=heeded
            )
            able = (one for one in field if self._worth(one) > to_beat and self._is_untried(one))
            if found := next((one for one in able if self._heeds(one, heeded)), None):
                return found
        return None

    def with_fewer_changes(self, taken: Version) -> Version | None:
        """The version that was taken, without those of its changes that were likely needless."""
        trust, parts = self.trust(), self.parts(taken.request)

        def is_as_taken(aspect: str, one: Version) -> bool:
            is_alike = all(part.aspect != aspect for part in parts ^ self.parts(one.request))
            return is_alike and (aspect != "partition" or one.partition == taken.partition)

        field = self._field(
            trust, lambda one: pow(_LIKELY_NEEDLESS, len(one.changed)) * pow(one.worth, 0.1), is_as_taken, taken.changed
        )
        fewer = (one for one in field if one.changed < taken.changed and self._worth(one) > self._worth(taken))
        likely = (one for one in fewer if trust.of(self.parts(one.request)) > _LEAST_CHANCE)
        return next((one for one in likely if self._is_untried(one) and self._heeds(one, self._pointers())), None)

    def with_milder_changes(self, taken: Version) -> Version | None:
        """A version that gives up less than the taken one, as by converting what that drops, if it is worth asking."""
        trust, to_beat = self.trust(), self._worth(taken)
        field = self._field(trust, lambda one: pow(one.worth, 3), lambda _, one: one.worth > to_beat, taken.changed)

        def expected_gain(version: Version) -> float:
            return (self._worth(version) / to_beat - 1) * trust.of(self.parts(version.request))

        promising = (one for one in field if expected_gain(one) > _WORTH_ASKING)
        return next((one for one in promising if self._is_untried(one) and self._heeds(one, self._pointers())), None)

    def trust(self) -> Trust:
        """The trust after all the answers. It also tells the rewriter the values that have been put forward."""
        cluster, all_clues = self._cluster, [clues for _, clues in self._heard if clues]
        beliefs = (first_beliefs(cluster) if self._heard else {}) | beliefs_from(self._wish, self.lessons)
        leads = [lead for clues in reversed(all_clues) for lead in clues.leads]
        doubted = sorted(part for part, belief in beliefs.items() if belief <= _DOUBTED)
        features = [part.name or part.lacked for part in (*leads, *doubted) if part.aspect == "constraint"]
        options = {part.aspect for part in doubted}.union(*(clues.aspects for clues in all_clues))
        options |= self._wish.request.options.keys() - {"job-name", "gres"} if all_clues else set()
        known = (name for name in (*features, *likely_features(cluster)) if name in cluster.topology.features)
        others = tuple(sorted(options & OTHER_OPTIONS))
        self._vocabulary = Vocabulary(tuple(dict.fromkeys(known)), others, has_gres="gres" in options)
        trusted = sorted(part for part, belief in beliefs.items() if belief > _DOUBTED)
        self._rewriter.leads, self._rewriter.vocabulary = [*leads, *trusted], self._vocabulary
        return Trust(
            beliefs, [Evidence(self.parts(trial.request), clues, trial.refusal) for trial, clues in self._heard]
        )

    def _field(
        self,
        trust: Trust,
        value: Callable[[Version], float],
        is_allowed: Callable[[str, Version], bool],
        aspects: Set[str] | None = None,
        heeded: Sequence[tuple[Trial, Clues]] = (),
    ) -> list[Version]:
        """The best versions by chance times value. Each aspect in turn widens the field, and the best few go on."""
        field, settled = [self._wish.plain], set[str]()

        def hope(version: Version) -> float:
            return trust.of(part for part in self.parts(version.request) if part.aspect in settled) * value(version)

        for aspect, rewrite in self._rewriter.steps:
            settled.add(aspect)
            if aspects is None or aspect in aspects:
                others = (other for version in field for other in rewrite(version) if is_allowed(aspect, other))
                field += [other._replace(changed=other.changed | {aspect}) for other in others]
                # One that has passed its last chance to heed a refusal would only crowd out those that do.
                due = [(trial, clues) for trial, clues in heeded if aspect in clues.named and clues.named <= settled]
                field = self._best_few([one for one in field if self._heeds(one, due)], hope) or [self._wish.plain]
        return field

    def _best_few(self, versions: list[Version], hope: Callable[[Version], float]) -> list[Version]:
        """The most hopeful versions. Judging takes time, so those that cannot catch up are spared it."""
        width = 3 + 2 * len(self._heard)
        best: dict[object, tuple[float, Version]] = {}
        bar = 0.0
        for most, version in sorted(((hope(version), version) for version in versions), key=lambda pair: -pair[0]):
            if most < bar:
                break
            if appeal := self._appeal(version):
                best.setdefault((version.options, version.partition), (most * appeal, version))
                scores = sorted((score for score, _ in best.values()), reverse=True)
                bar = max([scores[0] * _FAR_BEHIND, *scores[width - 1 : width]])
        return [version for _, version in sorted(best.values(), key=lambda pair: -pair[0])[:width]]

    def _worth(self, version: Version) -> float:
        return version.worth * self._appeal(version)

    def _appeal(self, version: Version) -> float:
        """The appeal of the job that Slurm's tables promise for a version; 0 if it is not worth a question."""
        key, wish, request = (version.options, version.partition), self._wish, version.request
        if key not in self._appeals:
            self._appeals[key] = 0
            if wish.allows(request):
                self._pause()
                verdict = at_best(self._cluster, request, version.partition)
                # A plugin often adds the CPUs that a request lacks.
                flaws = (flaw.worth for flaw in wish.flaws_of(verdict) if flaw.aspects != ("cpus",))
                self._appeals[key] = wish.appeal_of(request, verdict) * prod(flaws)
        return self._appeals[key]

    def _is_untried(self, version: Version) -> bool:
        return all(version.options != trial.version.options for trial, _ in self._heard)

    def _pointers(self) -> list[tuple[Trial, Clues]]:
        """The answers that named what was wrong."""
        return [(trial, clues) for trial, clues in self._heard if clues and not clues.is_vague]

    def _heeds(self, version: Version, pointers: Sequence[tuple[Trial, Clues]]) -> bool:
        """Whether it differs from each of these in something that was named as wrong with it."""
        differences = ((self.parts(version.request) ^ self.parts(trial.request), clues) for trial, clues in pointers)
        return all(clues.named.intersection(part.aspect for part in parts) for parts, clues in differences)
