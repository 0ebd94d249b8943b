from gputui.verdict.backfill_plan import bookings_for

blocks_for = bookings_for  # FORWARD
