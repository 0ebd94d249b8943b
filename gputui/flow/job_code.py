from gputui.host.job_files import code_run_by as code_run_by  # FORWARD
from gputui.jobs.script_reads import variables_to_record as variables_to_record  # FORWARD
