from gputui.verdict.queue_position import bookings_for

blocks_for = bookings_for  # FORWARD
