"""Which changes are offered as a command. tests/live/test_updates.py holds these rules to Slurm."""

import pytest

from gputui.jobs.updates import JobCommands, SubmitDetails, as_submitted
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
        ("", {"gres": "gpu:t4:1"}, SubmitDetails(text="sbatch train.sh\ntorchrun --nproc_per_node=2 train.py")),
        ("", {"gres": "gpu:t4:1"}, SubmitDetails(text="sbatch train.sh\n#SBATCH --ntasks-per-node=2")),
        ("", {"gres": "gpu:t4:1"}, SubmitDetails(text="sbatch serve.sh\nvllm serve m --tensor-parallel-size 2")),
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


def test_a_script_that_takes_what_gpus_there_are_may_get_fewer():
    script = SubmitDetails(text="sbatch train.sh\n#SBATCH --ntasks-per-node=1\ntorchrun --nproc_per_node=gpu a.py")
    assert command(NEW, "", {"gres": "gpu:t4:1"}, script) == "scontrol update JobId=12 Gres=gpu:t4:1"


def test_a_command_names_the_cluster_of_the_job():
    assert command(NEW, "", {"time": "30"}, named="far") == "scontrol -M far update JobId=12 TimeLimit=30"


def test_a_fix_without_a_command_says_how_to_take_it(gputui):
    assert "cancel the job and submit it again" in gputui("why", "--from", RECORDED / "queue", "21").out


def test_memory_for_each_gpu_is_not_taken_for_that_of_a_cpu_or_a_node(gputui):
    assert "--mem-per-gpu=8G" in gputui("why", "--json", "--from", RECORDED / "queue", "24").json["options"]


@pytest.mark.parametrize(
    ("options", "changes", "words"),
    [
        ("", {"qos": "short", "account": "vision"}, "QOS=short Account=vision"),
        ("", {"partition": "win"}, "Partition=win"),
        ("", {"partition": "whole"}, "Partition=whole"),
        ("", {"time": "01:00:00"}, "TimeLimit=01:00:00"),
        ("--mem=60G", {"mem": "8G"}, "MinMemoryNode=8192"),
        ("-p win -c5 --mem=60G", {"mem": "8G"}, "MinMemoryNode=8192"),
        ("--mem-per-cpu=2G", {"mem-per-cpu": "1G"}, "MinMemoryCPU=1024"),
        ("-C v100 -w amp01", {"constraint": None, "nodelist": None}, "Features= ReqNodeList="),
        ("-d afterok:3 --reservation=r", {"dependency": None, "reservation": None}, "Dependency= Reservation="),
        ("--cpus-per-gpu=2", {"gres": "gpu:a100:2"}, "Gres=gpu:a100:2"),
    ],
)
def test_each_option_is_changed_by_scontrols_name_and_in_its_units(options, changes, words):
    assert command(NEW, options, changes) == f"scontrol update JobId=12 {words}"


@pytest.mark.parametrize(
    ("options", "changes", "origin"),
    [
        ("", {"time": "30", "nodes": "2"}, PLAIN),
        ("-q short", {"qos": None}, PLAIN),
        ("--gpus=2", {"gres": "gpu:t4:1"}, PLAIN),
        ("--gpus-per-task=2", {"gres": "gpu:t4:1"}, PLAIN),
        ("", {"gres": "gpu:t4:1"}, PLAIN._replace(is_batch=False)),
        ("-p whole", {"partition": "whole,gpu"}, PLAIN),
        ("--mem=60G", {"partition": "win"}, PLAIN),
    ],
)
def test_one_change_that_scontrol_cannot_make_leaves_no_command(options, changes, origin):
    assert command(NEW, options, changes, origin) == ""


def test_our_own_command_names_the_cluster_after_its_subcommand():
    assert JobCommands(NEW, "far").line("gputui", "why", "12") == "gputui why 12 -M far"


@pytest.mark.parametrize(
    ("partition", "memory", "cpus", "is_default"),
    [
        ("gpu", "--mem-per-cpu=2G", 4, True),
        ("gpu", "--mem-per-cpu=3G", 4, False),
        ("gpu", "--mem=2G", 4, False),
        ("gpu", "--mem=2G", 1, True),
        ("debug,gpu", "--mem-per-gpu=16G", 4, True),
        ("debug", "--mem-per-gpu=2G", 1, False),
        ("gpu,debug", "--mem-per-gpu=16G", 4, False),
        ("gone", "--mem-per-cpu=2G", 4, False),
    ],
)
def test_memory_that_is_only_the_default_is_not_taken_for_the_jobs_own(partition, memory, cpus, is_default):
    request = request_of(f"-p {partition} {memory}")
    job = Job(JobId("12"), "me", "PENDING", partition, tres=(("cpu", cpus), ("node", 1)), request=request)
    assert as_submitted(NEW, job).request == (request_of(f"-p {partition}") if is_default else request)
