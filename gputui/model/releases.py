"""What differs between Slurm's releases, from 20.11 to 26.05. Write `release in releases.NAME`.

22.05, 24.11 and 26.05 were measured. The boundaries between those follow Slurm's source.
"""

import re
from dataclasses import dataclass

Release = tuple[int, int]  # (22, 5) is Slurm 22.05
NEWEST: Release = (26, 5)


def read_release(text: str) -> Release | None:
    """Reads a version such as "slurm 22.05.8"."""
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else None


@dataclass(frozen=True)
class Releases:
    """A span of releases."""

    since: Release = (0, 0)
    before: Release = (99, 0)

    def __contains__(self, release: Release) -> bool:
        return self.since <= release < self.before


# Reading options
INHERITED_CPUS_OPTION_CLASHES = Releases(before=(23, 2))  # later, the user's own --cpus-per-task wins
BACKSLASH_PROTECTS_A_BLANK = Releases(since=(23, 2))  # in a directive
GPUS_SPREAD_DESPITE_TASKS_PER_NODE = Releases(before=(26, 5))
TASKS_PER_GPU_ALWAYS_SETS_TASKS = Releases(since=(23, 2))  # even beside --cpus-per-task
TASKS_PER_GPU_IS_ERRATIC = Releases(before=(26, 5))  # beside --cpus-per-task
GRES_CLASHES_WITH_GPUS_PER_NODE = Releases(since=(26, 5))
NODELIST_IS_A_CHOICE = Releases(since=(23, 2))  # where it is longer than --nodes

# Access and limits
WRONG_GROUP_IS_ALWAYS_REFUSED = Releases(before=(23, 2))
ALLOW_ACCOUNTS_COVERS_CHILDREN = Releases(since=(23, 2))  # and needs associations to be enforced
SUBMISSION_COUNTS_CPUS_PER_GPU = Releases(since=(24, 5))
TASKS_STAND_AGAINST_MIN_NODES = Releases(since=(24, 11))
MAX_CPUS_COUNTS_KEPT_CPUS = Releases(since=(24, 11))  # MaxCPUsPerNode, and those of the system
QOS_MAY_BE_A_LIST = Releases(since=(24, 11))

# Scheduling
BACKFILL_TESTS_100_JOBS = Releases(before=(21, 8))  # unless bf_max_job_test says otherwise
UPDATE_REPLACES_GPU_TYPE = Releases(since=(23, 11))  # and 23.02.6; before, `scontrol update Gres=` adds to the old

# A list of partitions
LIST_CARRIES_MEMORY_DEFAULTS_OVER = Releases(before=(26, 5))
LIST_CARRIES_EXCLUSIVE_OVER = Releases(before=(23, 2))
CLOSED_PARTITION_SINKS_A_LIST = Releases(before=(23, 2))

# What a job is given
TASKS_PER_NODE_IMPLIES_TASKS = Releases(before=(23, 2))  # those of the fewest nodes, which then bound the nodes
ONE_NODE_MISCOUNTS_GPUS = Releases(since=(26, 5))  # --gpus, with those of the nodes that it passes over
NODE_COUNT_FIXES_TASKS = Releases(since=(26, 5))
TASKS_PER_NODE_IS_ONLY_A_CEILING = Releases(since=(23, 2), before=(26, 5))
MEMORY_CPUS_SPREAD_OVER_TASKS = Releases(since=(24, 11))  # those that MaxMemPerCPU adds
CPU_FLOOR_STAYS_NEAR_GPUS = Releases(before=(24, 11))
ONE_TASK_PER_CORE_IDLES_THREADS = Releases(since=(24, 11))
CPUS_PER_GPU_TAKES_WHOLE_CORES = Releases(since=(24, 11))
CPUS_PER_GPU_COUNT_AS_TASKS = Releases(before=(23, 2))  # with a typed --gpus-per-task
CPUS_PER_GPU_MAY_HOLD_A_JOB = Releases(before=(23, 2))  # that leaves threads unused
TASKS_THAT_SHARE_CORES_MAY_FAIL = Releases(before=(24, 11))  # seen on 22.05; its end is not known
EACH_TASK_TAKES_A_SOCKET = Releases(since=(24, 11))  # with CR_Socket
FIXED_TASKS_IGNORE_SPARE_GPUS = Releases(since=(26, 5))  # in the choice of a whole node
SHARING_PARTITION_KEEPS_OTHERS_OUT = Releases(before=(24, 11))  # OverSubscribe=YES too

# Running, and afterwards
SRUN_FORGETS_CPUS_PER_TASK = Releases(since=(22, 5), before=(23, 11))
LOG_FOLDER_IS_MADE = Releases(since=(23, 2))
OVERLAP_SHARES_GPUS = Releases(since=(22, 5))  # and memory; before, only CPUs
SACCT_CUTS_EXIT_CODES = Releases(before=(25, 11))  # it takes 128 off those of 128 and more
SACCT_KEEPS_SUBMIT_LINE = Releases(since=(21, 8))
SACCT_KEEPS_LOG_PATHS = Releases(since=(24, 5))
SACCT_KEEPS_RESTARTS_AND_SLUID = Releases(since=(25, 11))
GPU_USE_IS_OF_THE_LAST_DEVICE = Releases(since=(23, 11), before=(24, 5))
MEMORY_TOTAL_IS_THE_PEAK = Releases(since=(24, 11))  # TRESUsageInTot, which seff then takes
LOG_NAME_TAKES_TASK_DIGIT = Releases(since=(24, 11))  # %b
LOG_NAME_TAKES_RESTARTS = Releases(since=(25, 11))  # %r and %S
LOG_NAME_DROPS_ALL_BACKSLASHES = Releases(since=(25, 11))
LOG_NAME_TAKES_THE_HOST_NAME = Releases(before=(25, 11))  # for %N; later, the node's name

# What Slurm shows
NODES_IN_USE_SHOW_PLANNED = Releases(since=(24, 11))
SLEEPING_CLOUD_NODES_ARE_HIDDEN = Releases(before=(23, 2))
SQUEUE_HAS_EXCLUSIVE_COLUMN = Releases(since=(26, 5))  # and OverSubscribe is NO for ordinary jobs too
