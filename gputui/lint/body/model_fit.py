"""Whether the job's cards can run the model that a command names."""

import re
import shlex
from collections.abc import Iterator, Sequence

from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import GB, SPLITS, CardNeed
from gputui.lint.body.job import JobBody
from gputui.lint.body.models import NamedModel, models_named
from gputui.lint.environment import FindModel
from gputui.model.codes import Code
from gputui.model.findings import Finding

_USABLE = 0.95  # of a card, beside CUDA's own share


def unfit_models(body: JobBody, kinds: Sequence[GpuKind], find: FindModel) -> Iterator[Finding]:
    """Warns only where not even the least fits, so no headroom is counted."""
    sized = [kind for kind in kinds if kind.identity.sizes]
    for named in (named for named in models_named(body, find) if named.is_sure) if sized else ():
        if small := [kind for kind in sized if named.least_gb > _room_on(kind, named)]:
            card = max(small, key=lambda kind: _room_on(kind, named))
            has = f"has {card.identity.vram}"
            if named.least_gb < max(card.identity.sizes) + 1:
                has = f"has room for {_room_on(card, named):.1f} of its {card.identity.vram}"
            lands = f"the job can land on {card.name}, which" if len(small) < len(kinds) else card.name
            message = f"{_least(named)}, and {lands} {has}. {_cure(body, named, small, sized)}"
            yield Finding(Code.MODEL_TOO_LARGE, message, named.run.line)
        older = [kind.name for kind in sized if kind.has_bf16 is False]
        if older and named.need.given.precision == "bf16":
            message = f"{older[0]} has no bf16, so the server fails there; give --dtype half, or take a newer card"
            yield Finding(Code.UNSUITABLE_CARD, message, named.run.line, downgrade_to_warning=True)


def _room_on(kind: GpuKind, named: NamedModel) -> float:
    """In GB. A card whose size is unsettled counts at its largest."""
    told = named.server and named.server.options.value("gpu-memory-utilization", "mem-fraction-static")
    share = float(told.text) if told and re.fullmatch(r"0?\.\d{1,9}", told.text) else 1
    return min(share, _USABLE) * max(kind.identity.real_mib) / 1024


def _least(named: NamedModel) -> str:
    need = named.need
    cache = f" and a KV cache of {need.tokens:,} tokens" if named.counts_cache else ""
    by_name = "by its name, " if need.model.known_from == "name" else ""
    takes = f"takes {named.least_gb:,.1f} GB{need.on_each}"
    return f"{by_name}{need.model.name} {takes} for its weights in {need.precision}{cache}"


def _cure(body: JobBody, named: NamedModel, small: Sequence[GpuKind], all_kinds: Sequence[GpuKind]) -> str:
    """A cure must hold with headroom, and on every card that the job can get."""
    need, usual = named.need, CardNeed(model=named.usual_need)
    gpus = max((gpus for gpus in SPLITS if gpus <= body.gpus_for(named.run)), default=1)
    if named.server and gpus > need.gpus and all(map(usual.on(gpus).is_met_by, all_kinds)):
        return f"Spread it over {gpus} of the job's GPUs with --{named.server.launcher.in_all[0][0]} {gpus}"
    if named.counts_cache and all(need.weight_bytes / need.gpus / GB < 0.9 * _room_on(kind, named) for kind in small):
        return "Lower --max-model-len, or take a larger card"
    words = f"--model {shlex.quote(need.model.text)}{' --for serve' * (need.use == 'serve')}"
    return f"`gputui build {words}` finds cards that hold it"
