from gputui.verdict.queue_position import QueuePosition, position_in_queue

Place = QueuePosition  # FORWARD
place_in_queue = position_in_queue  # FORWARD
