"""What a refusal points at. No site's sentences are known here: only Slurm's words, the cluster's names and numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model.errors import InputError
from gputui.model.node import GPU_GRES
from gputui.model.request import Request
from gputui.model.site_answer import Part, SiteAnswer
from gputui.suggest.spelling.parts import (
    ABSENT,
    ANY,
    ASPECT_OF,
    OTHER_OPTIONS,
    Vocabulary,
    amount,
    parts_of,
    size_of,
)
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS, options_of
from gputui.syntax.quantities import slurm_time, typed_size
from gputui.syntax.resources import parse_resources
from gputui.syntax.values import value_fault
from gputui.verdict.judge import judge

# How many times likelier an aspect is to be at fault, where the refusal names its option, names it, or hints at it.
_BY_OPTION, NAMED_OUTRIGHT, _HINTED = 60.0, 25.0, 4.0
_UNNAMED, _SUSPECT, _BESIDE_A_SUSPECT = 0.3, 3.0, 0.2  # likewise, for single parts
_NONE = "(?!)"
# For each aspect: the words that name it, and those that hint at it.
_WORDS = {
    "partition": (r"partitions?", r"queues?|polic|interactive|batch|access|permi|member|owner|restricted"),
    "account": (r"accounts?|projects?|allocations", r"allocation|budget|bill|charg|permi|association"),
    "qos": (r"qos\w*|quality of service", r"queues?|polic|interactive|limit|hours?|days?|wall"),
    "type": (r"types?|models?|untyped|typed|(which|kind of) (gpu|card)s?", r"which|gres|cards?|generic|configuration"),
    "count": (r"(whole|full|entire|complete)[- ]nodes?|all (\w+ ){0,3}gpus|multiples? of", r"exclusive"),
    "gpu-option": (r"gres|no gpus?|without (a |any )?gpus?|(least|request|for) (one|1|a) gpu", r"configuration"),
    "constraint": (r"constraints?|features?", r"architecture|polic|configuration|types?|kind"),
    "cpus": (r"cpus?|cores?|processors?|threads", r"ratio|share|task|resources"),
    "memory": (r"mem|memory|ram", r"ratio|share|resources|\d ?[gm]i?b?"),
    "tasks": (r"n?tasks|ranks", r"task|resources"),
    "nodes": (r"(number|count) of nodes|node count", r"nodes"),
    "time": (r"time|wall\w*|runtime|duration|hours?|days?|minutes?", r"limit|long"),
    "wckey": (r"wc ?keys?", _NONE),
    "clusters": (r"(which|name (the|a)|specify (the|a)) cluster", _NONE),
    "comment": (r"comment", _NONE),
    "licenses": (r"licen[sc]es?", _NONE),
    "job-name": (r"job.?name", _NONE),
    "exclusive": (r"exclusive\w*", r"(whole|full|entire)[- ]nodes?"),
}
# Slurm's own words for any broken limit or account name more than they mean.
_AS_MEANT = {
    r"Job violates accounting/QOS policy \(.*?\)": "policy limit share",
    "account or account/partition combination": "account access",
    "generic resource \\(gres\\) specification": "gres type",
}
_IS_ABOUT_THE_USER = re.compile(
    r"too many (jobs|submi|request)|(jobs|submissions) (per|an|a|this) (hour|minute|day)|rate.?limit|again later"
    r"|maintenance|(disk|home|storage) quota|suspended|banned",
    re.IGNORECASE,
)
_FORBIDS = re.compile(
    r"\b(not|no|never|cannot|without|forbid\w*|disallow\w*|unsupported|omit|remove|drop|leave)\b|n't", re.IGNORECASE
)
_CLAUSE_END = re.compile(r"[.;:!?](?=\s)|,\s(?!(?:or |and )?-)|\s[-–—]\s|\b(?=(?:please|use|instead)\b)", re.IGNORECASE)
_OPTION = re.compile(r"(?<![\w-])(?:--(?P<long>[a-z][\w-]*)(?:=(?P<value>[\w:@+,-]*\w))?|-(?P<short>[A-Za-z])\b)")
_ERROR_NUMBER = re.compile(r"\b(error|code|rule|job)[ :#-]*\d+", re.IGNORECASE)
_NUMBER = r"(?<![\w.:-])(\d{1,6}(?:\.\d+)?)"
_CPUS = re.compile(
    rf"{_NUMBER}[ -]?(?:\w+ )?(?:cpu|core|proc|thread)|(?:cpus-per-\w+|-c)[= ](\d{{1,4}})", re.IGNORECASE
)
_SIZE = re.compile(
    rf"{_NUMBER} ?([MGT])i?B?\b(?!\.\d)(\s?(?:of \w+ )?(?:per|/|for each|for every|a) ?(?:cpu|core))?", re.IGNORECASE
)
_DURATION = re.compile(
    rf"{_NUMBER}[ -]?(h|hrs?|hours?|d|days?|min|minutes?)\b|\b((?:\d+-)?\d+:\d\d:\d\d)", re.IGNORECASE
)
_BARE_NUMBER = re.compile(rf"{_NUMBER}(?![\w:-]| ?(?i:gpu|node|[mg]i?b))")
_FOR_EACH_GPU = re.compile(r"(?i)\D{0,24}((per|each|every) gpu|/ ?gpu)")
_PER_CPU = re.compile(r"(?i)(\bper|/|for each|for every) ?(cpu|core)\b")
_TYPED = re.compile(r"(?i)(gpu:|--gpus[\w-]*[= ])(?!\d+\b)[^\s:]+:[^\s:]")  # as in gpu:<type>:1
_WITH_RIVALS = (*GPU_OPTIONS, *CPU_OPTIONS, *MEMORY_OPTIONS, *TASK_OPTIONS)
_MOST_NUMBERS = 4


class Clues(NamedTuple):
    """What one refusal, or one flaw of a job, points at."""

    aspects: dict[str, float]  # how many times likelier each is to be at fault
    suspects: frozenset[Part] = frozenset()  # named themselves
    leads: tuple[Part, ...] = ()  # what it seems to ask for instead, the likeliest first
    ruled_out: frozenset[Part] = frozenset()  # options that it forbids, whether or not the request has them
    is_about_the_user: bool = False  # so no other spelling helps

    @property
    def named(self) -> set[str]:
        return {aspect for aspect, weight in self.aspects.items() if weight >= NAMED_OUTRIGHT}

    @property
    def is_vague(self) -> bool:
        return max(self.aspects.values(), default=0) < NAMED_OUTRIGHT

    def weight_of(self, part: Part) -> float:
        weight = self.aspects.get(part.aspect, 1 if self.is_vague else _UNNAMED)
        if part in self.suspects:
            return weight * _SUSPECT
        return weight * (_BESIDE_A_SUSPECT if any(other.aspect == part.aspect for other in self.suspects) else 1)

    def faded(self) -> "Clues":
        """The clues at less weight, for when they have been followed in vain."""
        return self._replace(aspects={name: weight**0.5 for name, weight in self.aspects.items()}, suspects=frozenset())

    def unnamed(self, parts: Iterable[Part]) -> list[Part]:
        return [part for part in parts if self.aspects.get(part.aspect, 0) < NAMED_OUTRIGHT]


def clues_in(cluster: Cluster, request: Request, answer: SiteAnswer) -> Clues:
    """Reads a refusal for what is wrong with the request, and for what the site wants instead."""
    text, own = _ERROR_NUMBER.sub(" ", answer.words), parts_of(cluster, request, Vocabulary())
    for words, meant in _AS_MEANT.items():
        text = re.sub(words, meant, text)
    aspects, named = _with_names(_aspects_in(cluster, request, answer, text), list(_names_in(cluster, text)), own)
    outright = Clues(aspects).named
    amounts = [part for part in _amounts_in(cluster, request, text) if part.aspect in outright]
    leads = [part for part in (*_options_wanted(request, text), *named) if part not in own]
    if "exclusive" in outright and "exclusive" not in request:
        leads.append(Part("exclusive", "="))
    if gres := list(_other_gres_in(cluster, request, text)):
        aspects["gres"] = _BY_OPTION
        leads += gres
    forbidden = set(_forbidden_in(text))
    return Clues(
        aspects,
        suspects=_suspects(own, {*named, *forbidden}, leads, amounts),
        leads=tuple(dict.fromkeys((*leads, *amounts))),
        ruled_out=frozenset(part for part in forbidden - own if part.value.startswith("--") and own & forbidden),
        is_about_the_user=bool(_IS_ABOUT_THE_USER.search(text)),
    )


def _with_names(
    aspects: dict[str, float], names: list[Part], own: frozenset[Part]
) -> tuple[dict[str, float], list[Part]]:
    """Weighs in the cluster's names that a refusal holds, and returns those that are meant as names.

    Several others of one aspect are a menu to choose from, which names that aspect outright.
    """
    menu = Counter(part.aspect for part in names if _is_distinctive(part) and part not in own)
    aspects = aspects | {name: max(aspects.get(name, 0), NAMED_OUTRIGHT) for name, count in menu.items() if count > 1}
    meant = [part for part in names if _is_meant(part, aspects, part in own)]
    return {part.aspect: _HINTED for part in meant} | aspects, meant


def _suspects(own: frozenset[Part], mentioned: set[Part], leads: list[Part], amounts: list[Part]) -> frozenset[Part]:
    """The request's parts that a refusal mentions, or that stand where it wants something else."""
    suspects = own & mentioned
    suspects |= {Part("constraint", f"no {part.name}") for part in leads if part.aspect == "constraint"}
    for aspect in {lead.aspect for lead in leads if lead.value.startswith("--")}:  # another option is wanted
        forms = {part for part in own if part.aspect == aspect and part.value[:2] in ("--", ABSENT)}
        suspects = suspects - {Part(aspect, ANY)} | forms
    for aspect in {part.aspect for part in amounts}:  # another number is wanted
        suspects |= {part for part in own if part.aspect == aspect and part.value[:1] in ("=", ABSENT)}
    return suspects


def _names_aspect(aspect: str, text: str) -> bool:
    return bool(re.search(rf"(?i)\b({_WORDS[aspect][0]})\b", _PER_CPU.sub(" ", _OPTION.sub(" ", text))))


def _aspects_in(cluster: Cluster, request: Request, answer: SiteAnswer, text: str) -> dict[str, float]:
    options = [option for option, _, _ in _options_in(text)]
    # Slurm's tables may explain a refusal of its own.
    if answer.error and (not answer.said or "node configuration" in answer.error):
        options += (name for cause in judge(cluster, request).causes if cause.refused for name in cause.options[:2])
    by_option = {ASPECT_OF[name] for name in options if name in ASPECT_OF}
    if _TYPED.search(text):
        by_option.add("type")
    # Beside an option, the other words tell where the rule applies.
    by_word = {aspect: _HINTED if by_option else NAMED_OUTRIGHT for aspect in _WORDS if _names_aspect(aspect, text)}
    if _SIZE.search(text) and not by_option:
        by_word["memory"] = NAMED_OUTRIGHT
    if _SIZE.search(text) or _CPUS.search(text):  # likewise beside an amount
        by_word |= dict.fromkeys(by_word.keys() & {"partition", "qos", "type"}, _HINTED)
    hinted = {aspect: _HINTED for aspect, (_, hints) in _WORDS.items() if re.search(rf"(?i)\b({hints})", text)}
    return hinted | by_word | dict.fromkeys(sorted(by_option), _BY_OPTION)


def _is_distinctive(name: Part) -> bool:
    """Whether a name could be nothing else. `gpu` and `long` are plain words too."""
    return not (name.name or "").isalpha()


def _is_meant(name: Part, aspects: dict[str, float], is_ours: bool) -> bool:
    """Whether a word stands for the partition or QOS of that name."""
    clues = Clues(aspects)
    return name.aspect in clues.named or (_is_distinctive(name) and (is_ours or clues.is_vague))


def _options_wanted(request: Request, text: str) -> Iterator[Part]:
    for option, value, is_forbidden in _options_in(text):
        if option not in OTHER_OPTIONS:
            yield from [Part(ASPECT_OF[option], f"--{option}")] if option in _WITH_RIVALS and not is_forbidden else []
        elif (value or options_of("sbatch")[option].value != "=") and not (is_forbidden and option in request):
            yield from [] if value_fault(option, value) else [Part(option, f"={value}")]


def _other_gres_in(cluster: Cluster, request: Request, text: str) -> Iterator[Part]:
    """The GRES that it names and the request lacks, such as scratch space: with the amount beside it, or 1."""
    for name in sorted(cluster.config.gres_types.difference(GPU_GRES)):
        found = re.search(rf"(?i)(?<![\w-])({re.escape(name)})(?![\w-])(:\d+[kmgt]?\b)?", text)
        if found and cluster.topology.having(found[1]) and f"{found[1]}:" not in (request.get("gres") or ""):
            yield Part("gres", f"={found[1]}{found[2] or ':1'}")


def _forbidden_in(text: str) -> Iterator[Part]:
    """What a clause says no to. One with a number is rather about that."""
    for clause in _CLAUSE_END.split(text):
        if _FORBIDS.search(clause) and not re.search(_NUMBER, clause):
            yield from (Part(aspect, ANY) for aspect in _WORDS if _names_aspect(aspect, clause))
            for option, _, _ in _options_in(clause):
                yield from (Part(ASPECT_OF[option], ANY), Part(ASPECT_OF[option], f"--{option}"))


def _options_in(text: str) -> Iterator[tuple[str, str, bool]]:
    """The options that it names: each with its value, and whether it stands in a clause that says no."""
    by_letter = {option.short: option.name for option in options_of("sbatch").values()}
    for clause in _CLAUSE_END.split(text):
        for found in _OPTION.finditer(clause):
            if (option := found["long"] or by_letter.get(found["short"])) in ASPECT_OF:
                yield option, found["value"] or "", bool(_FORBIDS.search(clause))


def _names_in(cluster: Cluster, text: str) -> Iterator[Part]:
    """The cluster's own names, in the order in which they stand."""
    known = {
        "partition": cluster.partitions,
        "account": {association.account for association in cluster.accounting.mine or ()},
        "qos": cluster.accounting.qos or {},
        "constraint": cluster.topology.features,
    }
    types = {kind.type.lower(): kind.type for kind in cluster.topology.kinds if kind.type}
    for word in dict.fromkeys(re.findall(r"\w(?:[\w.@+-]*\w)?", text)):
        yield from (Part(aspect, f"={word}") for aspect, names in known.items() if word in names)
        if word.lower() in types:
            yield Part("type", f"={types[word.lower()]}")


def _amounts_in(cluster: Cluster, request: Request, text: str) -> Iterator[Part]:
    """The CPUs, RAM and times that it names, but for the request's own. A number may be for one GPU or for all."""
    resources = parse_resources(request, cluster.config.release)
    size = size_of(resources)
    cpus = [(float(found[1] or found[2]), found) for found in _CPUS.finditer(text)]
    cpus += [(float(found[1]), found) for found in _BARE_NUMBER.finditer(text)]
    sizes = [
        (typed_size(found[1] + found[2]) * (size.cpus or size.tasks if found[3] else 1), found)
        for found in _SIZE.finditer(text)
    ]
    for aspect, numbers, own in (("cpus", cpus, size.cpus), ("memory", sizes, size.memory)):
        others = [number for number in dict(numbers) if number not in (0, own, own / size.gpus)]
        for_each = [number for number, found in numbers if _FOR_EACH_GPU.match(text, found.end())]
        for number in sorted(others, key=lambda number: number not in for_each)[:_MOST_NUMBERS]:
            shares = (number,) if number in for_each else (number / size.gpus, number)
            yield from (amount(aspect, share) for share in shares)
    for found in _DURATION.finditer(text):
        with suppress(InputError):
            unit = {"h": 60, "d": 1440, "m": 1}[(found[2] or "m")[0].lower()]
            minutes = slurm_time(found[3]) if found[3] else round(float(found[1]) * unit)
            if minutes not in (0, resources.minutes):
                yield amount("time", minutes)
