from gputui.syntax.values import left_to_the_site as left_to_the_site  # FORWARD
