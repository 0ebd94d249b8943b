from gputui.slurm.cluster_source import ClusterSource as ClusterSource  # FORWARD
from gputui.slurm.cluster_source import has_slurm as has_slurm  # FORWARD
