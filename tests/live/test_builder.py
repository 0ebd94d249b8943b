import json

import pytest

from tests.support import LAB
from tests.ui.user import command_in

pytestmark = pytest.mark.slurm
SHOW = 'echo "on $SLURMD_NODENAME with [$CUDA_VISIBLE_DEVICES]"\r'


def test_from_the_start_to_a_shell_on_a_gpu_in_two_keys(lab):
    terminal = lab.terminal()
    assert terminal.sees("STARTS NOW") and terminal.sees("--time=00:30:00")
    terminal.press("enter")
    assert all(terminal.sees(words) for words in ("`exit` frees the GPU", "dropped connection", "Ctrl-C withdraws"))
    terminal.press("enter")
    assert terminal.sees("labuser@") and terminal.keys == 2
    terminal.child.send(SHOW)
    assert terminal.sees("with [0]")
    terminal.child.send("exit 5\r")
    assert terminal.ends() == 5


def test_four_rtx2080_in_sixteen_keys(lab):
    terminal = lab.terminal()
    assert terminal.sees("STARTS NOW")
    terminal.press(*"/8", "tab", "4", "tab", *"32", "tab", *"64", "tab", *"12h", "enter", "enter")
    assert terminal.sees("labuser@") and terminal.keys == 16
    assert lab.run("squeue", "-ho", "%b %C %m %l %T").out == "gres:gpu:RTX2080:4 32 64G 12:00:00 RUNNING\n"
    terminal.child.close(force=True)  # a dropped connection
    assert lab.until(lambda: not lab.run("squeue", "-h").out)


def test_sbatch_from_the_screen_submits_once_and_follows(lab):
    terminal = lab.terminal()
    assert terminal.sees("STARTS NOW")
    terminal.press("^t", "enter")
    assert terminal.sees("sbatch needs a program")
    terminal.press(*"echo $SLURMD_NODENAME >ran; sleep 60", "enter", "enter", "enter", "enter")
    assert terminal.sees("Submitted batch job") and terminal.sees("left on win")
    assert lab.until(lambda: (lab.work / "ran").exists()) and len(lab.run("squeue", "-h").out.splitlines()) == 1
    terminal.press("^c")
    assert terminal.ends() == 0


def test_a_job_that_dies_is_explained_run_again_on_a_larger_card_and_submitted_anew(lab):
    def line_of(job_id):
        return lab.until(lambda: lab.run("sacct", "-XnP", "-j", job_id, "-oSubmitLine").out.strip())

    def submitted(*keys):
        """Its id, once it has died."""
        earlier = set(lab.work.glob("*.out"))
        terminal.press(*keys)
        (log,) = lab.until(lambda: terminal.read() and set(lab.work.glob("*.out")) - earlier)
        job_id = log.stem.removeprefix("slurm-")
        assert terminal.sees(f"{job_id} train failed")
        return job_id

    lab.write("train.py", "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')\n")
    terminal = lab.terminal("--gres=gpu:RTX2080:1", "train.py")
    assert terminal.sees("sbatch train.sbatch")
    assert line_of(submitted("enter", "enter")) == "sbatch train.sbatch"
    assert terminal.sees("Out of GPU memory") and terminal.sees("r Retry")
    terminal.press("r")
    assert terminal.sees("Enter Submit")
    shown = command_in(terminal.text)
    assert line_of(submitted("enter")) == shown and "--gres" in shown and "RTX2080" not in shown
    terminal.press("esc")
    assert terminal.sees("sbatch train.sbatch")
    assert line_of(submitted("tab", "2", "enter", "enter")) == "sbatch train-2.sbatch"
    assert "--gres=gpu:RTX2080:1" in (lab.work / "train.sbatch").read_text()
    assert "--gres=gpu:RTX2080:2" in (lab.work / "train-2.sbatch").read_text()
    terminal.child.close(force=True)


def test_ctrl_c_withdraws_a_waiting_request(lab):
    terminal = lab.terminal("--hold")
    assert terminal.sees("WAITS")
    terminal.press("enter", "enter")
    assert terminal.sees("queued and waiting")
    terminal.press("^c")
    terminal.ends()
    assert lab.until(lambda: not lab.run("squeue", "-h").out)


@pytest.mark.parametrize(
    "line",
    [
        "--time=00:30:00 --nodes=1 --ntasks=1 --tasks-per-node=1 --mem=20G --job-name=gputest --gres=gpu:1 "
        "--cpus-per-task=4",
        "--time=12:00:00 --nodes=1 --ntasks=1 --tasks-per-node=1 --mem=64G --job-name=gputest --gres=gpu:RTX2080:4 "
        "--cpus-per-task=32",
    ],
    ids=["any GPU for 30 minutes", "four RTX2080 for 12 hours"],
)
def test_the_lines_from_a_public_guide(lab, line):
    options = lab.gputui("build", "--json", *line.split()).json["options"]
    assert options[0].startswith("--partition=")
    assert sorted(options[1:]) == sorted(line.replace("--tasks", "--ntasks").split())
    assert lab.starts(options)


def test_the_default_request_starts_for_every_kind_of_gpu(lab):
    rows = [row for row in lab.gputui("gpus", "--json").json["gpus"] if row["usable"]]
    assert len(rows) == 11
    terminal = lab.terminal()
    assert terminal.sees("STARTS NOW")
    # As the screen lists them: whole cards first, by their size and then their age.
    rows.sort(key=lambda row: (min(row["vram_gb"], default=0), float(row["compute_capability"] or 0)), reverse=True)
    for row in sorted(rows, key=lambda row: (row["gres"] != "gpu", "MIG" in row["model"])):
        terminal.press("down")
        assert terminal.sees("STARTS NOW") and terminal.sees(f"--gres={row['gres']}:{row['type'] or 1}")
        while terminal.read(0.2) and not terminal.shows("--job-name"):
            pass
        assert lab.starts(command_in(terminal.text).split()[1:])["NodeList"] in row["nodes"]
    terminal.child.close(force=True)


def test_a_program_runs_on_the_node(lab):
    command = lab.gputui("build", "-p", "gpu", "--", "printenv", "CUDA_VISIBLE_DEVICES").out
    assert lab.run("sh", "-c", command).out == "0\n"


def test_vram_lands_only_on_cards_that_large(lab):
    options = lab.gputui("build", "--json", "--vram", "60G").json["options"]
    assert lab.starts(options)["NodeList"] == "amp02"
    assert lab.run("sbatch", "--exclude=amp02", *options, "--wrap=true").status == 1
    options = lab.gputui("build", "--json", "--vram", "45G").json["options"]
    assert lab.run("sbatch", "--nodelist=mig01", *options, "--wrap=true").status == 1


def test_a_model_gets_the_cards_and_the_ram_that_it_needs(lab):
    job = lab.starts(lab.gputui("build", "--json", "--model", "70B").json["fixes"][0]["options"])
    assert (job["NodeList"], "gres/gpu=2" in job["TRES"]) == ("amp02", True)
    job = lab.starts(lab.gputui("build", "--json", "--model", "70B", "--for", "qlora").json["options"])
    assert (job["NodeList"], job["MinMemoryNode"]) == ("amp02", "135G")


def test_first_fixes_start(lab):
    cases = map(json.loads, (LAB / "campus/cases.jsonl").read_text().splitlines())
    hopeless = [
        " ".join(["sbatch", *map(repr, case["options"])]) for case in cases if case["idle"]["verdict"] == "never"
    ]
    for answer in lab.gputui("check", "--json", *hopeless[:30]).all:
        assert lab.starts(answer["fixes"][0]["options"])


def test_a_snapshot_names_nobody_else_and_replays(lab):
    lab.control("busy")
    lab.submit("-p", "cpu", "-J", "secret-plan", "--hold", "--wrap=true")
    assert lab.gputui("snapshot", "saved").status == 0
    saved = "".join(path.read_text() for path in (lab.work / "saved").iterdir())
    assert "labother" not in saved and "secret-plan" not in saved and "labuser" in saved
    cases = map(json.loads, (LAB / "campus/cases.jsonl").read_text().splitlines())
    lines = [" ".join(["sbatch", *map(repr, case["options"])]) for case in cases]
    live, replayed = (lab.gputui("check", "--json", *where, *lines).all for where in ([], ["--from", "saved"]))
    assert [(one["verdict"], one["fits"]) for one in live] == [(one["verdict"], one["fits"]) for one in replayed]


def test_a_partition_that_is_down_waits(lab):
    lab.run("scontrol", "update", "PartitionName=debug", "State=DOWN", user="root")
    try:
        assert lab.gputui("check", "--json", "-p", "debug", "-G1").json["verdict"] == "waits"
        job = lab.submit("-p", "debug", "-G1", "--wrap=true")
    finally:
        lab.run("scontrol", "update", "PartitionName=debug", "State=UP", user="root")
    assert lab.reaches(job, "COMPLETED")
