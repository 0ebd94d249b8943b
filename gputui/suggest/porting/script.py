"""Ports a script: its directives → this cluster's request → the script with new directives and the same commands."""

import codecs
import re
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Forecast, Pause
from gputui.gpus.kinds import GpuKind
from gputui.lint.site_rules import directives_of, is_foreign
from gputui.model.choices import UserChoices
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.suggest.gpu_choice import with_gpu
from gputui.suggest.loss import least_loss
from gputui.suggest.porting.changes import PortSteps, findings_on
from gputui.suggest.porting.foreign import LocalChecks, cleaned, unplaced
from gputui.suggest.porting.intent import Demands, IntendedGpu, goal_of, intended_gpu
from gputui.suggest.porting.placing import best_place
from gputui.suggest.search import Built, Candidate, Judge
from gputui.suggest.spelling.verdicts import judge_at_site
from gputui.suggest.spelling.wish import Spell, Wish
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, Dialect
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import Script, read_script, shebang_at, spell_directive, with_options
from gputui.syntax.text import wide_encoding

_MARK = "\ufeff"  # of the byte order


class Ported(NamedTuple):
    result: Candidate
    changes: tuple[Finding, ...]


def ported(
    cluster: Cluster,
    script: Script,
    demands: Demands,
    local: LocalChecks,
    *,
    spell: Spell | None,
    forecast: Forecast,
    pause: Pause,
) -> Ported:
    """This cluster's request for a script. `spell` asks the site, where it has a submit plugin."""
    directives, intended = directives_of(script), intended_gpu(script.settings, cluster.partitions)
    request, cleanups = cleaned(cluster, script, local)
    names_gpu_nodes = _asks_for_gpu_nodes(cluster, request, names_card=bool(intended.cards))
    bare = unplaced(cluster, with_gpu(request) if names_gpu_nodes and _uses_a_gpu(request, demands) else request)
    resources = parse_resources(bare, cluster.config.release)
    if intended.gb:  # the author's choice of card says more than a word in the commands, if it can be right
        demands = demands._replace(model=demands.model if demands.least_gb > intended.gb else None, bf16=False)
    if not resources.gpu:
        intended = IntendedGpu()
    judge = Judge(cluster, goal_of(cluster, intended, demands, resources), pause=pause)
    may_stay = not (names_gpu_nodes or is_foreign(cluster, directives))
    result, why = _as_it_is(judge, request, spell if may_stay else None)
    if not (may_stay and _is_good_enough(result)):
        partitions = parse_resources(request, cluster.config.release).partitions
        placed = best_place(judge, bare, partitions, forecast, may_add_nodes=demands.follows_nodes)
        result, why = _as_the_site_takes_it(judge.with_verdict(*placed), judge, bare, spell)
    steps = PortSteps(directives, intended, names_gpu_nodes, cleanups, resources, result, why)
    return Ported(result, tuple(findings_on(steps)))


def _asks_for_gpu_nodes(cluster: Cluster, request: Request, names_card: bool) -> bool:
    """Whether it names a kind of GPU node and no number of GPUs, as where nodes are handed out whole."""
    if "gpu" in (request.get("gres") or "") or request.first_of(*GPU_OPTIONS[1:], "ntasks-per-gpu"):
        return False
    partitions = [name for name in (request.get("partition") or "").split(",") if name]
    features = re.findall(r"[^&|,*()\[\]]+", request.get("constraint") or "")
    foreign = [name for name in partitions if name not in cluster.partitions]
    foreign += [name for name in features if name not in cluster.topology.features]
    return any(names_card or re.search("(?<!no)(?<!no[-_])gpu", name.lower()) for name in foreign)


def _uses_a_gpu(request: Request, demands: Demands) -> bool:
    """By its commands, or else by its size: one that takes part of a node got no GPU without asking for it."""
    if demands.uses_gpu is not None:
        return demands.uses_gpu
    is_sized = request.first_of(*CPU_OPTIONS, *MEMORY_OPTIONS) and request.get("mem") != "0"
    return not is_sized or "exclusive" in request or "constraint" in request


def _as_it_is(judge: Judge, request: Request, spell: Spell | None) -> tuple[Candidate, str]:
    """The request where it names its own place, with the site's words on what had to change."""
    own = judge.with_verdict(request, judge_at_site(judge.cluster, request, None))
    if not spell or own.resources.faults:
        return own, ""
    found = spell(Wish(judge.cluster, UserChoices(request, as_written=True), own.built))
    return judge.with_verdict(found.best.request, found.best.verdict), found.why


def _is_good_enough(own: Candidate) -> bool:
    """Whether a request that names only this cluster's partition, QOS and nodes can keep them."""
    loss, gpu = own.loss, own.resources.gpu
    if gpu and gpu.name != "gpu":  # a share of a GPU, as this cluster cuts them
        return not loss.never_starts
    if loss.never_starts or loss.broken_site_rules or (loss.cannot_be_judged and not own.resources.partitions):
        return False
    has_poor_card = any(loss._replace(other_maker=False).of_the_card)  # its author chose the maker
    return not (has_poor_card or loss.mixes_cards or (gpu and loss.unasked_gpus))


def _as_the_site_takes_it(placed: Candidate, judge: Judge, bare: Request, spell: Spell | None) -> tuple[Candidate, str]:
    """Spells a placed request. Its place is our choice and not the user's, so that yields, but to no worse card."""
    cluster, goal, request = placed.cluster, placed.goal, placed.request
    if "partition" in cluster.site.forbidden and cluster.config.submit_plugins:
        request = request.edited({"partition": None})
    if not spell or placed.verdict.outcome == "never":
        return judge.with_verdict(request, placed.verdict), ""

    def is_no_worse(kind: GpuKind) -> bool:
        loss = least_loss(goal, [kind._replace(gres="gpu")], goal.shape)  # shards stand for their nodes' card
        return all(own <= most for own, most in zip(loss.of_the_card, placed.loss.of_the_card))

    choices = UserChoices(bare.edited(dict.fromkeys(request.changes_from(bare))), as_written=True)
    built = Built(request, placed.verdict)
    found = spell(Wish(cluster, choices, built, serves=is_no_worse, partition=placed.verdict.partition))
    return judge.with_verdict(found.best.request, found.best.verdict), found.why


# The text


def with_request(data: bytes, script: Script, request: Request, dialect: Dialect) -> bytes:
    """The script with this request in its header, which takes the commands' encoding and line ends."""
    plain = "\n".join([*_mended_header(script, request), ""]).encode(errors="surrogateescape")
    header = read_script(plain, "the header", dialect)
    changes = request.changes_from(directives_of(header))
    text = with_options(header, changes).decode(errors="surrogateescape")

    codec = _codec_of(data)
    has_cr_only = len(script.raw) != len(script.lines)
    end = "\r" if has_cr_only else "\n"
    raw = script.raw[0].split("\r") if has_cr_only else script.raw
    old = "".join(line + end for line in raw[: script.first_command - 1])
    mark = _MARK if codec != "utf-8" and data.startswith(_MARK.encode(codec)) else ""
    commands = data[len((mark + old).encode(codec, "surrogateescape")) :]
    if raw[min(script.first_command, len(raw)) - 1].endswith("\r"):
        end = "\r\n"
    return (mark + text.replace("\n", end)).encode(codec, "surrogateescape") + commands


def _codec_of(data: bytes) -> str:
    """The script's encoding, with its byte order."""
    codec = wide_encoding(data) or "utf-8"
    if codec in ("utf-16", "utf-32"):
        return f"{codec}-le" if data.startswith(codecs.BOM_UTF16_LE) else f"{codec}-be"
    return codec


def _mended_header(script: Script, request: Request) -> list[str]:
    """The header's lines. A directive that is refused or overridden is written anew from what still counts."""
    winners = {setting.name: setting for setting in script.settings}
    at_fault = {finding.line for finding in script.findings if finding.refused}
    kept: dict[int | None, list[str]] = {}
    for setting in script.settings:
        winner = winners[setting.name]
        stands = setting is winner or setting.value == winner.value == request.get(setting.name)
        is_overridden = not stands and setting.name != "mail-type"  # those add up
        if is_overridden or setting.words[-1].line != setting.line:
            at_fault |= {word.line for word in setting.words}
        if setting.name in request and not is_overridden:
            kept.setdefault(setting.line, []).append(f"#SBATCH {spell_directive(setting.name, setting.value)}")
    header, mended = script.lines[: script.first_command - 1], []
    if len(header) == len(script.lines) and not header[-1]:  # no line, only what follows the last line's end
        header.pop()
    for number, line in enumerate(header, 1):
        is_directive = line.startswith(("#SBATCH", "#SLURM"))
        mended += kept.get(number, []) if is_directive and number in at_fault else [line]
    at = shebang_at([*mended, ""])
    shebang = "#!/bin/bash" if at is None else mended.pop(at).lstrip()
    return [shebang, *mended]
