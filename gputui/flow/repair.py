from gputui.flow.assess import repaired as repaired  # FORWARD
from gputui.flow.assess import why_left_alone as why_left_alone  # FORWARD
