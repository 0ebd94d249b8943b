"""Why a job died, from its log and from what Slurm says of its end.

`diagnose.py` runs the steps, each of which has its file:

1. `lines.py` finds the few lines that hold a phrase of one of the signatures in `troubles/`.
2. `events.py` makes events of them, and counts the progress that the job made after each.
3. `root_error.py` drops the events that the job recovered from, and picks the one that killed it.
4. `diagnose.py` weighs that against Slurm's state and exit code, and `details.py` reads its names and numbers.

`diagnosis.py` has the types, and `log_files.py` says which files are a job's own.
"""
