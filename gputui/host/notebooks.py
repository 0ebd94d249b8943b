from gputui.host.job_files import notebook_of as notebook_of  # FORWARD
