from gputui.jobs.logs.details import Details as Details  # FORWARD

Values = Details  # FORWARD
