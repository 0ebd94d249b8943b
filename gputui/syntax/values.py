"""Which values each option takes, and what a refused one was meant to be."""

import contextlib
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from gputui.model.errors import InputError
from gputui.model.releases import Release, Releases
from gputui.model.request import Tool
from gputui.syntax import gres, hostlist, quantities
from gputui.syntax.constraint import read_constraint
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS


def _matching(pattern: str, expected: str, separator: str = "") -> Callable[[str], None]:
    """Makes a check of a value against a pattern. With a `separator` the value is a list of such items."""

    def check(text: str) -> None:
        items = [item for item in re.split(separator, text) if item] if separator else []
        if not all(re.fullmatch(pattern, item, re.IGNORECASE) for item in items or [text]):
            raise InputError(f"{text[:80]!r} is not {expected}")

    return check


def _check_moment(text: str) -> None:
    """Checks a value of --begin or --deadline. Slurm takes any run of dates and times of day."""
    rest, parts = re.subn(_MOMENT, "", text, flags=re.IGNORECASE)
    if not parts or rest.strip(" \tT-"):
        raise InputError(f"{text[:80]!r} is not a time such as now+2hours, 16:00 or 2030-01-20T16:00")


_DEPENDENCY = r"(singleton|[0-9_]+|(after|afterany|afterok|afternotok|aftercorr|afterburstbuffer|expand)(:[0-9_+]+)+)"
_SIGNAL_NAME = "HUP|INT|QUIT|ABRT|KILL|ALRM|TERM|CHLD|USR[12]|PIPE|URG|CONT|STOP|TSTP|TTIN|TTOU|XCPU"
_SIGNAL = f"[+0]*[1-9][0-9]*|(SIG)?({_SIGNAL_NAME})"
_UP_TO_65535 = r"\+?0*([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_BINDING = (
    r"(verbose,)?((closest|none)[^+]*|(single|per_task):(?!-0*[1-9])[^+]*|map(_gpu)?:[0-9*,]*|mask(_gpu)?:[0-9a-fx*,]*)"
)
_GPU_FREQUENCY = "(?-i:verbose|(memory=)?([0-9]+|low|medium|high|highm1))"
_CPU_FREQUENCY = "(0*[1-9]|lo|med|hi)[^:-]*"
_GOVERNOR = "(co|perf|pow|user|onde|sche)[^:-]*"
_LEVEL = r"(block|f?cyclic|\*)"
_MASKS = "[:=][0-9a-fx*][0-9a-fx*,]*"
_BETWEEN_BINDINGS = "[,;](?![0-9a-f][0-9a-fx*]*(?:,|$))"  # a comma also stands between masks
_RANGE = r"(\*|[0-9]+[km]?(-[0-9]*[km]?)?)?"
_MOMENT = (
    r"uts[0-9]{7,}|now\s*([+-]\s*[0-9][0-9\s]*((second|minute|hour|day|week)s?)?)?"
    r"|today|tomorrow|midnight|noon|elevenses|fika|teatime"
    r"|([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?\s*([ap]m)?"
    r"|[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01]|[1-9])"
    r"|(0[1-9]|1[0-2]|[1-9](?=[./]))[./]?(0[1-9]|[12][0-9]|3[01]|[1-9](?![0-9]))[./]?([0-9]{2})?"
)
_RESOURCE_LIMIT = "(?-i:(RLIMIT_)?(AS|CORE|CPU|DATA|FSIZE|MEMLOCK|NOFILE|NPROC|RSS|STACK))"
_NUMBER = _matching(r"\s*\+?[0-9]*", "a whole number")

# The options whose values are keywords, with all that any release takes.
_KEYWORDS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("core-spec", "immediate", "kill-on-bad-exit", "relative", "resv-ports", "wait"), _NUMBER),
    **dict.fromkeys(("het-group", "pack-group"), _matching(r"[][0-9,\s-]*", "a list of components such as 0,2")),
    "accel-bind": _matching(".*(?-i:[gnv]).*", "g, n or v"),
    "acctg-freq": _matching(
        r"|(.*(task|energy|network|filesystem)=)?\s*\+?[0-9].*", "an interval such as task=30", ","
    ),
    "cpu-bind": _matching(
        "|help|q|quiet|v|verbose|no|none|rank(_ldom)?|(socket|core|thread|ldom|board)s?"
        f"|(map|mask)_?(cpu|ldom){_MASKS}",
        "a binding such as cores, threads or none",
        _BETWEEN_BINDINGS,
    ),
    "cpu-freq": _matching(
        f"({_CPU_FREQUENCY}|{_GOVERNOR})(-{_CPU_FREQUENCY})?(:{_GOVERNOR})?",
        "a frequency in kHz, low, medium, high or a governor",
    ),
    "dependency": _matching(rf"|{_DEPENDENCY}([,?:]{_DEPENDENCY})*,?", "a dependency such as afterok:1234"),
    "distribution": _matching(
        rf"plane[^=]*=\+?0*[1-9][0-9]*|:*(arbitrary|hostfile|(no)?pack|(block|cyclic|\*)(:+{_LEVEL}){{0,2}}):*(,((no)?pack)?)?",
        "a distribution such as block, cyclic, block:cyclic or plane=2",
    ),
    "exclusive": _matching("|user|mcs|topo|exclusive|oversubscribe|allocation", "user, mcs or topo"),
    "extra-node-info": _matching(f"{_RANGE}(:{_RANGE}(:{_RANGE}(:.*)?)?)?", "of the form sockets:cores:threads"),
    "get-user-env": _matching("[0-9]*([SL].*)?", "a number of seconds, S or L"),
    "gpu-bind": _matching(rf"{_BINDING}(\+.*)?|(verbose,)?[cn].*", "a binding such as closest, single:1 or none"),
    "gpu-freq": _matching(_GPU_FREQUENCY, "a frequency in MHz, low, medium, high or memory=high", ","),
    "gres-flags": _matching(
        ",*|(enforce|disable)-binding|(one-task|multiple-tasks)-per-sharing|allow-task-sharing",
        "a flag such as enforce-binding or disable-binding",
        ",",
    ),
    "hint": _matching("(,?(compute_bound|memory_bound|(no)?multithread))+", "a hint such as nomultithread"),
    "ignore-signals": _matching(_SIGNAL, "a list of signals such as INT,TERM", ","),
    "kill-command": _matching(f"|{_SIGNAL}", "a signal such as TERM"),
    "kill-on-invalid-dep": _matching("yes|no", "yes or no"),
    "mail-type": _matching(
        r"(.*,)?(NONE|BEGIN|END|FAIL|REQUEUE|ALL|INVALID_DEPEND|STAGE_OUT|TIME_LIMIT(_[589]0)?|ARRAY_TASKS)(,.*)?",
        "a list of events such as END,FAIL",
    ),
    "mem-bind": _matching(
        f"help|p|prefer|q|quiet|v|verbose|no|none|rank|local|(no)?sort|(map|mask)_?mem{_MASKS}",
        "a binding such as local or none",
        _BETWEEN_BINDINGS,
    ),
    "mem-update": _matching(r"\+?0*[1-9][0-9]*@[0-9][0-9:-]*", "of the form margin@delay"),
    "nice": _matching(
        r"(?!-0*[1-9]|\+?0*[1-9][0-9]{10}).*", "a number of 0 or more: only an administrator may go below"
    ),
    "no-kill": _matching("|set|off|no", "off"),
    "oom-kill-step": _matching("0*[01]?", "0 or 1"),
    "open-mode": _matching("[at].*", "append or truncate"),
    "priority": _matching("(?!-0*[1-9]).*", "a number of 0 or more"),
    "profile": _matching(".*(none|all|energy|task|lustre|network).*", "all, none, energy, task, lustre or network"),
    "propagate": _matching(f"|ALL|NONE|{_RESOURCE_LIMIT}", "ALL, NONE or a list of limits such as STACK,NOFILE", ","),
    "requeue": _matching("|expedite", "expedite"),
    "segment": _matching(f"|{_UP_TO_65535}", "a number of nodes"),
    "send-libs": _matching("|y|yes|n|no", "yes or no"),
    "signal": _matching(f"R?B?R?:?({_SIGNAL})(@({_UP_TO_65535})?)?", "a signal such as B:USR1@120"),
    "switches": _matching(r"\+?0*[1-9][0-9]*(@.*)?", "of the form count or count@time"),
    "treewidth": _matching(f"|off|{_UP_TO_65535}", "a number or off"),
    "tres-bind": _matching(f"|gres/[^:]*:{_BINDING}", "a binding such as gres/gpu:closest", r"\+"),
    "tres-per-task": _matching("(?!(.*,)?cpu[=:](?![+0]*[1-9])).*", "a list such as cpu=4,gres/gpu=1"),
    "wait-all-nodes": _matching("0*[01]?", "0 or 1"),
}


class _LimitedValue(NamedTuple):
    """Values that these commands take only in some releases."""

    option: str
    pattern: str
    releases: Releases
    tools: tuple[Tool, ...] = ("salloc", "sbatch", "srun")


_NEVER = Releases(before=(0, 0))
_LIMITED_VALUES = (
    _LimitedValue("begin", ".*elevenses.*", Releases(since=(24, 5))),
    _LimitedValue("cpu-bind", ".*board.*", Releases(before=(22, 5))),
    _LimitedValue("deadline", ".*elevenses.*", Releases(since=(24, 5))),
    _LimitedValue("exclusive", "topo", Releases(since=(24, 5))),
    _LimitedValue("exclusive", "allocation", Releases(since=(26, 5))),
    _LimitedValue("gpu-bind", "(verbose,)?(none|per_task:).*", Releases(since=(21, 8))),
    _LimitedValue("gpu-bind", "(verbose,)?(map|mask):.*", Releases(since=(23, 11))),
    _LimitedValue("gpu-bind", "(verbose,)?(?!closest|none)[cn].*", Releases(before=(23, 2))),
    _LimitedValue("gres", "", Releases(since=(23, 2))),
    _LimitedValue("gres-flags", "|.*(,|-sharing).*", Releases(since=(23, 11))),
    _LimitedValue("gres-flags", ".*allow-task-sharing.*", _NEVER, tools=("salloc", "sbatch")),
    _LimitedValue("mem-bind", ".*sort.*", Releases(before=(25, 11))),
    _LimitedValue("nodes", ".*[,:].*", Releases(since=(23, 2))),
    _LimitedValue("partition", "", Releases(since=(25, 5))),
    _LimitedValue("signal", ".*(CHLD|PIPE).*", Releases(since=(23, 11))),
    _LimitedValue("signal", "R?B.*", Releases(since=(25, 5)), tools=("salloc", "srun")),
)


def _check_release(option: str, value: str, release: Release, tool: Tool) -> None:
    for limited in _LIMITED_VALUES:
        applies = limited.option == option and tool in limited.tools and release not in limited.releases
        if applies and re.fullmatch(limited.pattern, value, re.IGNORECASE):
            major, minor = release
            raise InputError(f"{tool} of Slurm {major}.{minor:02} does not take {value[:80]!r}")


_SIZES = (*MEMORY_OPTIONS, "tmp")
_TIMES = ("time", "time-min")
_COUNTS = (
    *("cpus-per-task", "cpus-per-gpu", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "ntasks-per-core"),
    *("ntasks-per-socket", "mincpus", "sockets-per-node", "cores-per-socket", "threads-per-core"),
    *("ntasks-per-tres", "thread-spec", "threads", "msg-timeout"),
)
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(_SIZES, quantities.slurm_size),
    **dict.fromkeys(_TIMES, quantities.slurm_time),
    **dict.fromkeys(_COUNTS, quantities.whole_number),
    **dict.fromkeys(GPU_OPTIONS, lambda text: text and gres.asked_gres(text, "gpu:")),
    "gres": lambda text: text and gres.asked_gres(text),
    "delay-boot": quantities.slurm_time,
    "nodes": quantities.node_range,
    "array": lambda text: text and quantities.array_extent(text),
    "constraint": lambda text: text and read_constraint(text),
    **dict.fromkeys(("nodelist", "exclude"), lambda text: "/" in text or hostlist.expand(text)),
    **dict.fromkeys(("begin", "deadline"), _check_moment),
    **_KEYWORDS,
}


def check_value(name: str, value: str, release: Release | None = None, tool: Tool = "sbatch") -> None:
    """Raises InputError if Slurm refuses this value. Without a release, only if all of them do."""
    _READERS.get(name, str)(value)
    if release:
        _check_release(name, value, release, tool)


@lru_cache(1024)
def value_fault(name: str, value: str, release: Release | None = None, tool: Tool = "sbatch") -> str | None:
    """Says why Slurm refuses this value, if it does."""
    try:
        check_value(name, value, release, tool)
    except InputError as error:
        return f"--{name}: {error}"
    return None


def as_slurm_takes(name: str, value: str) -> str:
    """A size or a time as people type it, in Slurm's spelling. Other values stay as they are."""
    if name in _SIZES:
        return quantities.write_size(quantities.typed_size(value))
    if name in _TIMES:
        return quantities.write_time(quantities.typed_time(value))
    return value


def intended_value(name: str, value: str) -> str | None:
    """The one thing that a refused value can have meant."""
    with contextlib.suppress(InputError):
        if name in GPU_OPTIONS and re.fullmatch(r"(gpu:)?[0-9]+[a-z_][\w.+-]*", value, re.IGNORECASE):
            intended = f"{value}:1"
        elif name == "gres":
            intended = value.replace("=", ":")
        else:
            intended = as_slurm_takes(name, value)
        if intended != value and not value_fault(name, intended):
            return intended
    return None


# Well-formed values that a site refuses if it lacks a setting, a plugin or a feature.
_SITE_DECIDES = {
    **dict.fromkeys(("cpu-freq", "export-file", "resv-ports", "runtime", "slurmd-debug"), ".*"),
    **dict.fromkeys(("account", "qos"), ""),
    "acctg-freq": "[0-9].*|.*task=.*",
    "gres-flags": ".*one-task-per-sharing.*",
    "mpi": "(?!none$|pmi2$).*",
    "prefer": ".+",
    "requeue": "expedite",
    "signal": "B?R.*",
}


def left_to_the_site(options: Mapping[str, str]) -> list[str]:
    """The options whose values are well formed, but which this site may not support."""
    return [
        name
        for name, value in options.items()
        if name in _SITE_DECIDES and re.fullmatch(_SITE_DECIDES[name], value, re.IGNORECASE)
    ]
