"""What another cluster's script is after: the card that its directives mean, and what its commands demand."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.catalogue import Card, SizeFeature, cards, read_name, size_feature
from gputui.gpus.need import ModelNeed
from gputui.lint.environment import FindModel
from gputui.model.node import GPU_GRES
from gputui.suggest.gpu_choice import shape_of
from gputui.suggest.loss import USUAL_MAKER, Goal
from gputui.suggest.porting.foreign import gres_meant
from gputui.syntax.arguments import OptionSetting
from gputui.syntax.constraint import ConstraintTerm, read_constraint
from gputui.syntax.options import GPU_OPTIONS, options_of
from gputui.syntax.resources import Resources, tres_per_task
from gputui.syntax.values import value_fault

if TYPE_CHECKING:  # they bring in tree-sitter
    from gputui.lint.body.job import JobBody
    from gputui.lint.body.runs import ProgramRun

_UNKNOWN_VRAM_LOSS = 0.25  # a card of unknown size is a better bet than one that lacks more than this share
_MOST_ALTERNATIVES = 64
# A site that names a generation means its card for data centres.
_GENERATIONS = {
    "kepler": "k80",
    "pascal": "p100",
    "volta": "v100",
    "turing": "t4",
    "ampere": "a100",
    "lovelace": "l40",
    "hopper": "h100",
}
_GENERATION = re.compile("|".join(_GENERATIONS))
_UNMISTAKABLE = "[avhp]100|[ah]800|h200|l40s|mi250|mi300"  # even inside a longer word
_GLUED_CARD = re.compile(rf"(?:{_UNMISTAKABLE})(?!\d)")
_LONE_CARD = re.compile(rf"(?<![a-z0-9])(?:{_UNMISTAKABLE})(?![a-z0-9])")
_LARGER_MODEL = re.compile(r"[avp]100[-_]?(?:l|fat)(?![a-z])|v100[dx](?![a-z0-9])")
_THOUSANDS = re.compile(r"(?:(?<=rtx\d)|(?<=rtxa\d)|(?<=\ba\d))k")  # rtx6k, a5k
_VRAM_SYNONYM = re.compile("hbm|vram_?per_?gpu|gpu_?vmem|vmem_?gpu")
_FRACTION = re.compile(r"\.\d+(?=g)")
_LARGEST_BARE_SIZE = 80  # GB; a larger feature is the node's RAM, and so is 64

_SUBMITS_JOBS = re.compile(r"snakemake|nextflow|cromwell|toil|.*(submit|sbatch).*")
_SIGN_OF_A_GPU = re.compile(r"(?i)gpu|cuda|nvidia|rocm|nccl|--nv\b|torch|tensorflow|jax|vllm|train|fine.?tun|infer")
_BF16 = re.compile(r"(?i)(?<!no.)(?<![\w/.])(bf16|bfloat16)(?![\w/.])(?![= ](false|0|no)\b)")


class IntendedGpu(NamedTuple):
    """The card that a script's directives stand for."""

    cards: frozenset[Card] = frozenset()  # any of them would do
    gb: int = 0  # the least VRAM that the script was sure of; 0 where nothing tells
    is_sliced: bool = False
    size_is_stated: bool = False
    options: tuple[str, ...] = ()  # those that tell


class Demands(NamedTuple):
    """What a script's commands demand. A port leaves them as they are, so its directives must suit them."""

    uses_gpu: bool | None = None  # None where nothing tells
    model: ModelNeed | None = None  # the largest that they name
    least_gb: float = 0  # that it is sure to take on each GPU
    bf16: bool = False
    is_one_run: bool = False  # its processes work in step, so the slowest and smallest card limits all
    follows_nodes: bool = False  # it would use as many as the job has


class _Clue(NamedTuple):
    option: str
    card: Card | None = None
    gb: int = 0
    may_be_ram: bool = False
    is_sliced: bool = False


_Alternatives = list[list[_Clue]]  # the job gets all of one inner list


def goal_of(cluster: Cluster, intended: IntendedGpu, demands: Demands, resources: Resources) -> Goal:
    """What a port should keep. `resources` are those of the request with nothing that places it."""
    named = [kind for kind in cluster.topology.kinds if kind.identity.card in intended.cards]
    return Goal(
        shape=shape_of(resources),
        vram_gb=intended.gb,
        unknown_vram_loss=_UNKNOWN_VRAM_LOSS,
        model=demands.model,
        makers=frozenset({card.maker for card in intended.cards} or {USUAL_MAKER}),
        needs_bf16=demands.bf16,
        had_bf16=bool(intended.cards) and all(card.bf16 for card in intended.cards),
        wants_whole=not intended.is_sliced,
        wants_one_card=demands.is_one_run,
        named_kinds=named if intended.cards else None,
        foreign=resources,
    )


# The card that the directives mean


def intended_gpu(settings: Sequence[OptionSetting], partitions_here: Collection[str] = ()) -> IntendedGpu:
    """Reads the card from whatever the other site uses to choose one. Of several that would do, the smallest counts."""
    sources = [[clues for clues in source if clues] for source in _sources(settings, partitions_here)]
    combinations = islice(product(*filter(None, sources)), _MOST_ALTERNATIVES)
    each = [_together([clue for clues in combination for clue in clues]) for combination in combinations]
    least = min((meant for meant in each if meant.gb), key=lambda meant: meant.gb, default=IntendedGpu())
    return least._replace(cards=frozenset(card for meant in each for card in meant.cards))


def _sources(settings: Sequence[OptionSetting], partitions_here: Collection[str]) -> Iterator[_Alternatives]:
    """What each option tells of the card, the surest first."""
    options = {setting.name: setting.value for setting in settings} | {"gres": gres_meant(settings)}
    options |= tres_per_task(options.get("tres-per-task", ""))
    yield from _of_gpu_types(options)
    yield from _of_vram_options(settings)
    if (constraint := options.get("constraint")) and not value_fault("constraint", constraint):
        yield _of_constraint(read_constraint(constraint))
    yield [
        _clues("partition", name)
        for name in options.get("partition", "").split(",")
        if not (name in partitions_here and _GENERATION.search(name.lower()))  # it may honour Grace Hopper
    ]
    for name in ("account", "qos", "nodelist", "reservation"):
        if found := _LONE_CARD.search(options.get(name, "").lower()):
            yield [[_Clue(name, read_name(found[0]).card)]]


def _of_gpu_types(options: dict[str, str]) -> Iterator[_Alternatives]:
    for name in GPU_OPTIONS:
        for item in options.get(name, "").split(","):
            words = [word for word in item.split(":") if word not in GPU_GRES and not re.fullmatch(r"\d{1,3}", word)]
            if words and (name != "gres" or item.startswith(GPU_GRES)) and not _size(item):
                yield [_clues(name, words[0], is_type=True)]


def _of_vram_options(settings: Sequence[OptionSetting]) -> Iterator[_Alternatives]:
    """Such as --gres=gpumem:24G, or a plugin's --gpu-mem=24G."""
    for name, value, _ in settings:
        if name == "gres" or name not in options_of("sbatch"):
            words = value.split(",") if name == "gres" else [f"{name}={value}"]
            sizes = (_size(word) for word in words if not word.startswith("gpu:"))
            yield [[_Clue(name, gb=size.gb) for size in sizes if size and size.is_of_gpu]]


def _of_constraint(terms: tuple[ConstraintTerm, ...]) -> _Alternatives:
    found: _Alternatives = [[]]
    for term in terms:
        ways = [_clues("constraint", term.what)] if isinstance(term.what, str) else _of_constraint(term.what)
        found = found + ways if term.either else [clues + more for clues in found for more in ways]
        del found[_MOST_ALTERNATIVES:]
    return found


def _clues(option: str, word: str, is_type: bool = False) -> list[_Clue]:
    text = _THOUSANDS.sub("000", word.lower())
    if (size := _size(text)) and text[-1].isdecimal() and not size.is_of_gpu:  # gpu40 may also be a partition's number
        return [_Clue(option, gb=size.gb)] if option == "constraint" else []
    if size:
        return [_Clue(option, gb=size.gb, may_be_ram=not (size.is_of_gpu or is_type))]
    named = read_name(text)
    if not named.card and (glued := _GLUED_CARD.search(text)):
        named = read_name(text[glued.start() :].replace(glued[0], f"{glued[0]}_"))
    if not named.card and _GENERATION.search(text):
        named = read_name(_GENERATION.sub(lambda found: f"_{_GENERATIONS[found[0]]}_", text))
    card, gb = named.card, named.size or 0
    if named.slice:
        return [_Clue(option, card, gb, is_sliced=True)]
    if not card:
        return [_Clue(option, gb=gb)] if gb and is_type else []
    if _LARGER_MODEL.search(text):
        gb = gb or max(card.sizes)
    return [_Clue(option, card, gb if gb <= max(card.sizes) else 0)]


def _size(word: str) -> SizeFeature | None:
    """The VRAM that a word states. 11.5G counts as 12, since the script needs more than 11."""
    text = _VRAM_SYNONYM.sub("vram", word.lower().replace("no_consume:", ""))
    size = size_feature(_FRACTION.sub("", text))
    has_fraction = any(map(float, _FRACTION.findall(text)))
    return size._replace(gb=size.gb + 1) if size and has_fraction else size


def _together(clues: list[_Clue]) -> IntendedGpu:
    card = next((clue.card for clue in clues if clue.card), None)
    clues = [clue for clue in clues if clue.card in (None, card) and not (clue.may_be_ram and _is_ram(clue.gb, card))]
    stated, is_sliced = max((clue.gb for clue in clues), default=0), any(clue.is_sliced for clue in clues)
    gb = stated
    if card and not is_sliced:
        gb = next((size for size in card.sizes if size >= stated), stated)
    options = tuple(dict.fromkeys(clue.option for clue in clues))
    return IntendedGpu(frozenset(filter(None, [card])), gb, is_sliced, bool(stated), options)


def _is_ram(gb: int, card: Card | None) -> bool:
    if card:
        return gb not in card.sizes
    return gb == 64 or gb > _LARGEST_BARE_SIZE or all(gb not in known.sizes for known in cards().values())


# What the commands demand


def demands_of(body: "JobBody | None", find_model: FindModel) -> Demands:
    if body is None:
        return Demands()
    from gputui.lint.body.models import models_named

    runs = body.main_runs
    text = " ".join(word.text for run in runs for word in run.command.words)
    code = re.sub(r"(?m)^\s*#.*", "", body.text)
    only_submits = all(_SUBMITS_JOBS.fullmatch(run.target.name) for run in runs) and "nvidia-smi" not in code
    named = max(models_named(body, find_model), key=lambda named: named.least_gb, default=None)
    return Demands(
        uses_gpu=False if only_submits else True if _SIGN_OF_A_GPU.search(code) else None,
        model=named and named.usual_need,
        least_gb=named.least_gb if named and named.is_sure else 0,
        bf16=bool(_BF16.search(text)),
        is_one_run=any(run.launch or (run.starter and run.is_python) for run in runs),
        follows_nodes=bool(runs) and all(map(_follows_nodes, runs)),
    )


def _follows_nodes(run: "ProgramRun") -> bool:
    if not run.starter or run.starter.has("nodes", "nodelist", "host", "H"):
        return False
    if not run.launch:
        return bool(run.spread and run.spread.tasks_per_node > 1)  # a lone task would only be copied
    nodes = run.launch.options.value(*run.launch.launcher.nodes)
    return bool(nodes and nodes.came_from("SLURM_NNODES", "SLURM_JOB_NUM_NODES"))
