from gputui.model.job_record import SubmittedJob as SubmittedJob  # FORWARD
