"""The New tab: what to run, on which card, how large, and what Slurm will do with it."""
