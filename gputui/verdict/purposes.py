from gputui.verdict.access import gpu_account as gpu_account  # FORWARD
from gputui.verdict.access import is_for_whole_nodes as is_for_whole_nodes  # FORWARD
from gputui.verdict.access import is_only_for_shells as is_only_for_shells  # FORWARD
from gputui.verdict.access import project_of as project_of  # FORWARD
from gputui.verdict.access import suits_the_tool as suits_the_tool  # FORWARD
