from gputui.verdict.judge import plugin_may_interfere as plugin_may_interfere  # FORWARD
from gputui.verdict.partition import gpu_counter_is_closed as gpu_counter_is_closed  # FORWARD
