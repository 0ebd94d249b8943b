from gputui.syntax.quantities import read_moment as read_moment  # FORWARD
