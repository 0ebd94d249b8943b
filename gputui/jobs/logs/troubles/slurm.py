"""What Slurm says when it ends a job, and what the scripts that gputui writes say when they do."""

from gputui.jobs.logs.diagnosis import Cure, DeathCause, Role, Signature, Trouble
from gputui.jobs.logs.troubles import capacity, hardware

KILLED_BY_USR1 = Trouble(
    DeathCause.TIME_LIMIT,
    "The warning before the time limit killed the program. Make it save its work on USR1, or raise --time.",
)
NO_RUNS_LEFT = Trouble(
    DeathCause.TIME_LIMIT,
    "The job has used all its runs. Submit it again to go on, or build it with more --runs.",
)
OPEN_NOTEBOOK = Trouble(
    None,
    "A Jupyter config lets anyone in without the token, so the notebook was stopped. "
    "Remove its settings for authentication; jupyter --paths shows where they lie.",
    headline="its notebook was open to anyone",
)

RUN_BEGAN = Signature(None, Role.NOTE, "gputui: run * of at most")

# fmt: off
SCRIPT_SIGNATURES = (
    RUN_BEGAN,
    Signature(KILLED_BY_USR1, Role.FAULT, "gputui: usr1 killed the program"),
    Signature(NO_RUNS_LEFT, Role.FAULT, "gputui: the job has had its last run"),
    Signature(OPEN_NOTEBOOK, Role.FAULT, "gputui: the notebook is stopped"),
)
# fmt: on

TIMED_OUT = Trouble(
    DeathCause.TIME_LIMIT,
    "The job reached its time limit. Raise --time, or resume from a checkpoint.",
)
ALLOCATION_SPENT = Trouble(
    DeathCause.ALLOCATION_SPENT,
    "Slurm stopped the job before its time limit, since the hours that the cluster grants were used up. A longer "
    "--time does not help. Use another account, or ask the cluster's staff for more.",
)
STOPPED_EARLY = Trouble(
    None,
    "Slurm stopped the job before its time limit, so a longer --time does not help. It does that when an allocation "
    "runs out, a reservation ends or staff lower a limit.",
    headline="stopped before its time limit",
)
NODE_FAILED = Trouble(
    DeathCause.HARDWARE,
    lambda details: f"A node failed, which is not your fault. {hardware.try_elsewhere(details)}",
    cure=Cure.OTHER_NODE,
)
PREEMPTED = Trouble(
    None,
    "A job of higher priority took its place. Submit it again, and resume from a checkpoint.",
    headline="preempted",
)
REQUEUED = Trouble(
    None,
    "Slurm put the job back in the queue. It starts again from the top of its script.",
    headline="requeued",
)
CANCELLED = Trouble(
    None,
    "You or an administrator cancelled the job.",
    headline="cancelled",
)
STEP_TOO_LARGE = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "An srun line asks for what the job does not have. Match its options to the job's.",
)

HOURS_SPENT = Signature(ALLOCATION_SPENT, Role.NOTE, "reason: job is at or exceeds * group")  # after TIME LIMIT

# fmt: off
SIGNATURES = (
    HOURS_SPENT,
    Signature(TIMED_OUT, Role.SLURM_STOP, """
        cancelled at * due to time limit | exceeded its time limit and its allocation | ^state: timeout
    """),
    Signature(TIMED_OUT, Role.FAULT, "job not requeued because: timed-out"),
    Signature(NODE_FAILED, Role.FAULT, """
        cancelled at * due to node failure | node failure on | error: node * not responding
        task launch for*failed on node*communication connection failure
    """),
    Signature(NODE_FAILED, Role.SYMPTOM, "slurmstepd*munge encode failed | prolog failure on node"),
    Signature(PREEMPTED, Role.SLURM_STOP, "cancelled at * due to preemption"),
    Signature(REQUEUED, Role.SLURM_STOP, "cancelled at * due to job requeue"),
    Signature(None, Role.AFTERMATH, "step * cancelled at | cancelled at * due to task failure"),
    Signature(CANCELLED, Role.SLURM_STOP, "job * cancelled at"),
    Signature(capacity.RAM_FULL, Role.WARNING, "memory limit at some point"),  # file cache counts, too
    Signature(capacity.RAM_FULL, Role.FAULT, """
        oom-kill event | oom_kill event | oom killed | cgroup out-of-memory | task *: out of memory$
        exceeded job memory limit | exceeded memory limit | exceeded virtual memory limit | out of memory: kill
        memory cgroup out of memory | ^state: out_of_memory | exceeded its memory quota
    """),
    Signature(STEP_TOO_LARGE, Role.FAULT, """
        unable to create*step*more processors requested | unable to create*step*invalid generic resource
        unable to create*step*node configuration is not | unable to create*step*memory specification
        unable to create*step*requested nodes are busy | error: only allocated * nodes asked for
        cpu binding outside of job step allocation | srun: fatal: *mutually exclusive
        srun: fatal: cpus*set by two different | unable to create*step*invalid trackable | unable to layout tasks
    """),
)
# fmt: on
