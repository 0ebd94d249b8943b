"""Which of a job's log files are its own, and what it means if none is."""

from gputui.jobs.logs.diagnosis import Trouble

NEVER_RAN = Trouble(
    "never-ran",
    None,
    "Slurm refused it, or gave up on it while it waited. Try gputui check on its script.",
    headline="it never started",
)
NO_LOG = Trouble(
    "no-log",
    None,
    "Its log cannot be found or read. If you know where it is, try gputui review --log FILE.",
)
NO_LOG_FOLDER = Trouble(
    "no-log-folder",
    None,
    "Slurm could not open the log. Make the folder that --output names.",
    headline="its log's folder is missing",
)
LOG_OVERWRITTEN = Trouble(
    "log-overwritten",
    None,
    "A later job has written to its log. Put %j in --output to keep each job's own.",
)
LOG_APPENDED = Trouble(
    "log-appended",
    None,
    "Each run adds to this log, and no error in it is surely this run's. "
    "Read its end, and put %j in --output to keep each job's own.",
)
