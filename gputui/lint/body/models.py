"""The model that a command names, and how the command loads it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import NamedTuple

from gputui.gpus.need import GB, ModelNeed
from gputui.lint.body.job import JobBody
from gputui.lint.body.launchers import LauncherCall, ProgramOptions, launch_in, options_in, target_of
from gputui.lint.body.runs import ProgramRun
from gputui.lint.environment import FindModel
from gputui.lint.shell.commands import Word
from gputui.model.workload import CACHE_VARIABLES, QUANTISED, Model, Precision, Workload

_OTHER_SERVERS = re.compile(r"text-generation-launcher|trtllm-serve|lmdeploy|trl vllm-serve|llama-(server|cli)")
_VERBS = ("serve", "api_server", "run-batch")
_TAKES_VALUE = re.compile(r"-+(?!-|(enable|disable|enforce|no|trust)[-_])[^=]*")
_SERVED = ("model", "model-path", "model-id", "hf", "m")
_SURELY_LOADED = ("model-name-or-path", "pretrained-model-name-or-path", "model-args")
_OF_A_MODEL = re.compile(r"(?!.*(dir|out|save)).*(model|pretrained)")
_LOADS_NONE = re.compile(r"(?i)base.?url|api.?(base|key|url)|endpoint|https?://|(tokeniz|preproc|prepar)\w*\.py")
_ON_THE_CPU_TOO = re.compile(r"offload|cpu-moe|override-tensor|^(ot|n?cmoe)$")
_SPLIT_BY = ("num-shard", "tp-size", "tp", "tensor-parallel-size")  # in the servers that are no launchers
_MAY_SHRINK = r"(?i)awq|gptq|gguf|bnb|quant|qlora|nf4|[48].?bit|--bits|(int|fp)[48]|offload|deepspeed|device.map"
_DTYPES: dict[str, Precision] = {"float32": "fp32", "float": "fp32", "bfloat16": "bf16"}
_SHORT = 2048  # tokens


class NamedModel(NamedTuple):
    run: ProgramRun
    need: ModelNeed  # on the GPUs that the command spreads it over
    is_sure: bool  # the command is known to load it on the job's GPUs
    server: LauncherCall | None = None

    @property
    def counts_cache(self) -> bool:
        """Whether the size is known of a KV cache without which the server does not start."""
        return bool(self.need.given.tokens) and self.need.model.shape_is_known

    @property
    def least_gb(self) -> float:
        """What each GPU holds at the least."""
        return (self.need.weight_bytes / self.need.gpus + self.need.kv_bytes * self.counts_cache) / GB

    @property
    def usual_need(self) -> ModelNeed:
        """With headroom, and a short cache where the server makes do with what is left."""
        return replace(self.need, given=self.need.given._replace(tokens=self.need.given.tokens or _SHORT))


def models_named(body: JobBody, find: FindModel) -> Iterator[NamedModel]:
    for run in body.runs:
        if not run.may_be_for_cpus and (named := _served(body, run, find) or _loaded(body, run, find)):
            yield named


def _served(body: JobBody, run: ProgramRun, find: FindModel) -> NamedModel | None:
    """The model of `vllm serve NAME` and its like, unless something unseen may change how it is loaded."""
    words, launch = _program_of(run)
    called = " ".join((words[0].name, *(word.text for word in words[1:2]))) if words else ""
    if not (launch.launcher.is_server if launch else _OTHER_SERVERS.match(called)):
        return None
    options = launch.options if launch else options_in(words[1:])
    if (
        not options.complete
        or options.has("config", "hf-overrides")
        or any(map(_ON_THE_CPU_TOO.search, options.values))
    ):
        return None
    model = _found(run, options.value(*_SERVED) or _operand(words), find)
    gpus = _gpus_told(launch) if launch else options.number(*_SPLIT_BY) or body.gpus_for(run)
    if not model or not gpus:
        return None
    if called.startswith("llama-") and (options.number("ngl", "n-gpu-layers", "gpu-layers") or 0) < model.shape.layers:
        return None  # llama.cpp leaves the other layers to the CPU
    workload = Workload(model, "serve", _precision(model, options), tokens=_tokens(launch, model))
    return NamedModel(run, ModelNeed(model, workload, gpus), True, launch)


def _program_of(run: ProgramRun) -> tuple[tuple[Word, ...], LauncherCall | None]:
    """The words from the program on, and its launcher. vLLM's own image has the server for its program."""
    words, container = run.command.words, run.command.started_by("container")
    if words and words[0].text.startswith("-") and container and any("vllm" in w.name for w in container.operands):
        words = (*(words[0]._replace(text=text) for text in ("vllm", "serve")), *words)
        return words, launch_in(words)
    return target_of(words), run.launch


def _gpus_told(launch: LauncherCall) -> int:
    """The GPUs that share one copy of the model; 0 where that cannot be read. Replicas may share the experts."""
    options, launcher = launch.options, launch.launcher
    groups = [*launcher.in_all, *[("data-parallel-size", "dp")] * options.has("enable-expert-parallel", "ep")]
    return prod(options.number(*names) or 0 for names in groups if options.has(*names))


def _operand(words: Sequence[Word]) -> Word | None:
    """The first word that is neither a verb nor part of an option."""
    free = (word for before, word in pairwise(words) if not _TAKES_VALUE.fullmatch(before.text))
    return next((word for word in free if word.text not in _VERBS and not word.text.startswith("-")), None)


def _precision(model: Model, options: ProgramOptions) -> Precision | None:
    told = options.value("quantization", "quantize", "q", "load-format")
    if told and model.precision not in QUANTISED and not re.fullmatch("auto|safetensors|pt|dummy|None", told.text):
        return "fp8" if "fp8" in told.text else "int4"
    dtype = options.value("dtype")
    return _DTYPES.get(dtype.text) if dtype else None


def _tokens(launch: LauncherCall | None, model: Model) -> int:
    """The length that must fit in the KV cache; 0 where the server makes do with what is left."""
    if not launch or launch.launcher.name != "vllm" or launch.options.has("kv-cache-dtype"):
        return 0
    if not (told := launch.options.value("max-model-len")):
        return model.shape.context
    length = re.fullmatch(r"(\d{1,9})([kK]?)", told.text)
    return int(length[1]) * {"": 1, "k": 1000, "K": 1024}[length[2]] if length else 0


def _loaded(body: JobBody, run: ProgramRun, find: FindModel) -> NamedModel | None:
    """The model in a program's options. Data sets have such names too, so it must be given as the model."""
    is_a_server = run.launch and run.launch.launcher.is_server
    if is_a_server or body.mentions(_MAY_SHRINK) or any(_LOADS_NONE.search(word.text) for word in run.command.words):
        return None
    options = {name: word for name, word in run.arguments.values.items() if _OF_A_MODEL.match(name)}
    found = [(model, name) for name, word in options.items() if (model := _found(run, word, find))]
    if not found:
        return None
    model, name = max(found, key=lambda pair: pair[0].parameters)
    workload = Workload(model, precision="fp16" if model.precision == "fp32" else None)
    return NamedModel(run, ModelNeed(model, workload, body.gpus_for(run) or 1), name in _SURELY_LOADED)


def _found(run: ProgramRun, word: Word | None, find: FindModel) -> Model | None:
    text = (word.by_default or word.text).removeprefix("pretrained=").partition(",")[0] if word else ""
    if not re.search("[A-Za-z]{2}", text):  # the 7B of --model-size, or the 4096 of --max-model-len
        return None
    variables = run.command.variables
    caches = {
        name: value for name in CACHE_VARIABLES if (variable := variables.get(name)) and (value := variable.value.value)
    }
    return find(text, caches)
