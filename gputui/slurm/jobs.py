from gputui.slurm.queue import COLUMN as COLUMN  # FORWARD
from gputui.slurm.queue import job_rows as job_rows  # FORWARD
