"""Which changes are offered as a command. tests/live/test_updates.py holds these rules to Slurm."""

import pytest

from gputui.jobs.updates import JobCommands, SubmitDetails
from gputui.model.job import Job, JobId
from tests.support import LAB, RECORDED, cluster_of, request_of

OLD, NEW = (cluster_of(LAB / f"campus/snapshots/{release}-idle") for release in ("22.05", "24.11"))
PLAIN = SubmitDetails(text="sbatch train.sh\n#SBATCH --gres=gpu:t4:2")


def command(cluster, options, changes, origin=PLAIN, named=None):
    request = request_of(f"-p gpu -t 60 --gres=gpu:t4:2 {options}")
    memory = 61440 if "60G" in options else 2048
    totals = (("cpu", int(request.get("cpus-per-task") or 1)), ("mem", memory), ("node", 1))
    job = Job(JobId("12"), "me", "PENDING", request.get("partition"), tres=totals, request=request)
    return JobCommands(cluster, named, lambda _: origin).to_change(job, job.id, request.edited(changes))


def test_another_gpu_type_takes_a_new_job_on_an_old_release():
    assert command(OLD, "", {"gres": "gpu:a100:2"}) == ""
    assert command(OLD, "", {"gres": "gpu:2"}) == ""
    assert command(OLD, "", {"gres": "gpu:t4:1"}) == "scontrol update JobId=12 Gres=gpu:t4:1"
    assert command(NEW, "", {"gres": "gpu:a100:2"}) == "scontrol update JobId=12 Gres=gpu:a100:2"


@pytest.mark.parametrize(
    ("options", "changes", "origin"),
    [
        ("", {"gres": "gpu:a100:2"}, SubmitDetails()),
        ("", {"gres": "gpu:a100:2"}, SubmitDetails(text="sbatch train.sh\n#SBATCH --gpus-per-node=t4:2")),
        ("", {"gres": "gpu:a100:2"}, SubmitDetails(text="sbatch train.sh\nSBATCH_GPUS_PER_NODE")),
        ("", {"gres": "gpu:t4:1"}, SubmitDetails(text="sbatch --ntasks-per-gpu=1 train.sh")),
        ("--cpus-per-gpu=2", {"gres": "gpu:t4:1"}, PLAIN),
        ("", {"gres": "shard:2"}, PLAIN),
        ("-w amp01", {"nodelist": None}, SubmitDetails(is_batch=False)),
        ("", {"time": "90"}, PLAIN),
        ("-p whole", {"partition": "gpu"}, PLAIN),
        ("", {"partition": "debug"}, PLAIN),
        ("-p win -c4 --mem=60G", {"mem": "8G"}, PLAIN),
    ],
)
def test_no_command_leaves_the_job_with_something_else_than_was_promised(options, changes, origin):
    assert command(NEW, options, changes, origin) == ""


def test_a_command_names_the_cluster_of_the_job():
    assert command(NEW, "", {"time": "30"}, named="far") == "scontrol -M far update JobId=12 TimeLimit=30"


def test_a_fix_without_a_command_says_how_to_take_it(gputui):
    assert "cancel the job and submit it again" in gputui("why", "--from", RECORDED / "queue", "21").out


def test_memory_for_each_gpu_is_not_taken_for_that_of_a_cpu_or_a_node(gputui):
    assert "--mem-per-gpu=8G" in gputui("why", "--json", "--from", RECORDED / "queue", "24").json["options"]
