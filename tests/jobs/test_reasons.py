"""Every reason that squeue prints, from Slurm 20.11 to 26.05. Those of limits follow a pattern for each resource."""

import pytest

from gputui.forecast.from_cluster import QueueAtStart
from gputui.model.reasons import SKIPPED, Reason, reason_of
from tests.slurm.listings import jobs_txt
from tests.support import IDLE, altered, cluster_of

RESOURCES = ("Cpu", "CPU", "Mem", "Memory", "Node", "GRES", "Energy", "License", "BB", "Billing", "Unknown")
MEANINGS = {
    Reason.SHARED_LIMIT: """QOSGrp{} QOSGrp{}Limit AssocGrp{} AssocGrp{}Limit QOSMax{}PerUser QOSMax{}PerUserLimit
        Max{}PerAccount AccountingPolicy QOSResourceLimit QOSTimeLimit AssociationResourceLimit AssociationTimeLimit""",
    Reason.PER_JOB_LIMIT: """QOSMax{}PerJob QOSMax{}PerJobLimit AssocMax{}PerJob QOSMax{}PerNode AssocMax{}PerNode
        QOSMax{}MinutesPerJob AssocMax{}MinutesPerJobLimit QOSMin{} QOSMinCpuNotSatisfied
        QOSMaxWallDurationPerJobLimit AssocMaxWallDurationPerJobLimit""",
    Reason.RUNNING_TIME_LIMIT: """QOSGrp{}RunMinutes AssocGrp{}RunMinutes AssocGrp{}RunMinutesLimit Max{}RunMinsPerUser
        Max{}RunMinsPerAccount""",
    Reason.BUDGET_SPENT: "QOSGrp{}Minutes AssocGrp{}Minutes AssocGrp{}MinutesLimit QOSGrpWallLimit AssocGrpWallLimit",
    Reason.RUNNING_JOBS_LIMIT: """QOSGrpJobsLimit AssocGrpJobsLimit AssocMaxJobsLimit QOSMaxJobsPerUserLimit QOSJobLimit
        MaxJobsPerAccount AssociationJobLimit QOSGrpSubmitJobsLimit AssocGrpSubmitJobsLimit AssocMaxSubmitJobLimit
        QOSMaxSubmitJobPerUserLimit MaxSubmitJobsPerAccount""",
    Reason.USAGE_THRESHOLD: "QOSUsageThreshold",
    Reason.HELD: "JobHeldAdmin JobHoldMaxRequeue BurstBufferOperation",
    Reason.BURST_BUFFER: "BurstBufferResources BurstBufferStageIn",
    Reason.NOT_ALLOWED: "AccountNotAllowed QOSNotAllowed",
    Reason.PARTITION_SIZE: "PartitionConfig MaxMemPerLimit",
    Reason.NODES_UNAVAILABLE: "ReqNodeNotAvail NodeDown Constraints",
    Reason.MACHINE_DOWN: "FrontEndDown BlockFreeAction BlockMaxError",
    Reason.POWER: "PowerNotAvail PowerReserved MaxPoweredUpNodes",
    Reason.CHANNELS: "MpiPortsBusy NvidiaImexChannels",
    Reason.LAST_RUN_ENDED: """NonZeroExitCode RaisedSignal:9(Killed) TimeLimit OutOfMemory InactiveLimit
        JobLaunchFailure SystemFailure DeadLine""",
    Reason.NONE: "None",
    Reason.NOT_YET_SEEN: "Prolog Cleaning SchedDefer FedJobLock",
    Reason.UNKNOWN: "InvalidReason 251",
}


@pytest.mark.parametrize("meaning", MEANINGS)
def test_each_reason_has_its_meaning(meaning):
    texts = {pattern.format(resource) for pattern in MEANINGS[meaning].split() for resource in RESOURCES}
    assert {text: reason_of(text) for text in texts} == dict.fromkeys(texts, meaning)


@pytest.mark.parametrize(
    "text",
    [
        "job requeued in held state",
        "launch failed requeued held",
        "ReservationDeleted",
        "BurstBufferOperation",
        "Could not find burst buffer record",
        "slurm_cred_create failure, holding job.",
        "uid 1000 not in group permitted to use this partition (staff). groups allowed: root",
    ],
)
def test_a_job_that_waits_for_a_person_is_in_nobodys_way(text):
    assert (reason_of(text).readiness, reason_of(text).is_foreseeable) == (SKIPPED, False)


@pytest.mark.parametrize(
    ("reason", "is_ready"),
    [
        ("Resources", True),
        ("job requeued in held state", False),
        ("ReservationDeleted", False),
        ("BurstBufferOperation", False),
        ("uid 1000 not in group permitted to use this partition (staff). groups allowed: root", False),
    ],
)
def test_why_the_verdict_and_the_forecast_agree_on_a_reason(gputui, tmp_path, reason, is_ready):
    """The user's one job shows a plan for an idle node, in a minute."""
    folder = altered(tmp_path, IDLE)
    start = round(cluster_of(IDLE).now) + 60
    job = {"JobArrayID": "7", "UserName": "labuser", "State": "PENDING", "Partition": "gpu", "Reason": reason}
    job |= {"SchedNodes": "amp01", "StartTime": str(start), "EndTime": str(start + 3600), "TimeLimit": "1:00:00"}
    job |= {"tres-alloc": "cpu=1,mem=1G,node=1", "PriorityLong": "4294900000"}
    (folder / "jobs.txt").write_text(jobs_txt([job]))
    new = gputui("check", "--json", "--from", folder, *["-p", "gpu", "-w", "amp01", "--gres=gpu:1", "-t", "30"]).json
    assert new["verdict"] == ("waits" if is_ready else "starts")
    assert ("7" in QueueAtStart(cluster_of(folder)).waiting) == is_ready
    assert (gputui("why", "--json", "--from", folder, 7).json["wait"] is not None) == is_ready
