"""What could overturn a verdict."""

from gputui.verdict.result import OfKind

plugin_may_interfere = OfKind("submit-plugin")
gpu_counter_is_closed = OfKind("counter-is-closed")
