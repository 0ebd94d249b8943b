from gputui.slurm.snapshot import anonymous as anonymous  # FORWARD
