from gputui.forecast.from_cluster import QueueAtStart

present_of = QueueAtStart  # FORWARD
