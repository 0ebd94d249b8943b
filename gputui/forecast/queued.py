from gputui.forecast.queued_requests import gpus_queued_for

queued_for = gpus_queued_for  # FORWARD
