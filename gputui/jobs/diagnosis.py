from gputui.jobs.logs import diagnosis, log_files
from gputui.jobs.logs.troubles import access, capacity, hardware, slurm, software

TROUBLES = {  # INTERIM: use the constants
    trouble.key: trouble
    for subject in (access, capacity, hardware, slurm, software, diagnosis, log_files)
    for trouble in vars(subject).values()
    if isinstance(trouble, diagnosis.Trouble)
}
