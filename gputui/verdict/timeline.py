from gputui.verdict.placement import room_after as room_after  # FORWARD
