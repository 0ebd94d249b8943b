from gputui.forecast.node_schedule import Span as Span  # FORWARD
from gputui.forecast.node_schedule import spans_on as spans_on  # FORWARD
