from gputui.verdict.no_fit import memory_takes_too_many_cpus as memory_takes_too_many_cpus  # FORWARD
from gputui.verdict.result import options_behind as options_behind  # FORWARD
