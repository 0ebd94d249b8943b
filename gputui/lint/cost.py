from gputui.lint.guidance import estimate_cost as estimate_cost  # FORWARD
