"""Why a job died, from its log and from what Slurm says of its end."""
