from gputui.forecast.run_times import EDGES as EDGES  # FORWARD
from gputui.forecast.run_times import OTHERS as OTHERS  # FORWARD
from gputui.forecast.run_times import PastJob as PastJob  # FORWARD
from gputui.forecast.run_times import digest as digest  # FORWARD
from gputui.forecast.run_times import is_session as is_session  # FORWARD
from gputui.forecast.run_times import merged as merged  # FORWARD
from gputui.forecast.run_times import summarize as summarize  # FORWARD
