from gputui.model.base import UNLIMITED as UNLIMITED  # FORWARD
