from pathlib import Path

import pytest

from tests.support import BUSY, IDLE, LAB, ROOT, altered, codes, complaints

GUIDE = "--nodes=1 --ntasks=1 --tasks-per-node=1 --job-name=gputest"


@pytest.fixture
def build(gputui):
    return lambda options="", snapshot=IDLE: gputui("build", "--json", "--from", snapshot, *options.split()).json


def nodes(answer):
    return {name for fit in answer["fits"] for name in fit["nodes"]}


@pytest.mark.parametrize("snapshot", sorted(LAB.glob("*/snapshots/*")), ids=lambda path: "/".join(path.parts[-3::2]))
def test_the_default_request_starts_and_needs_no_advice(build, snapshot):
    answer = build(snapshot=snapshot)
    assert answer["verdict"] == "starts"
    assert not codes(answer) & {"few-cpus", "strands-gpus"} and complaints(answer) == []


def test_what_was_given_is_kept_in_slurms_spelling(build):
    options = build(f"{GUIDE} --mem=1.5G --time=2h --mail-type=END --gpus=a100:2")["options"]
    assert {"--ntasks-per-node=1", "--mem=1536M", "--time=02:00:00", "--mail-type=END", "--gpus=a100:2"} < set(options)
    assert {"--partition=gpu", "--cpus-per-task=8"} < set(options)


def test_defaults_stay_within_the_nodes_share(build):
    assert {"--cpus-per-task=6", "--mem=32G"} < set(build("--gres=gpu:t4:2")["options"])


def test_guidance_never_blocks(build):
    starved, greedy = build("--gres=gpu:a100:2 -c 2"), build("--gres=gpu:a100:1 -c 60")
    assert (starved["verdict"], "few-cpus" in codes(starved)) == ("starts", True)
    assert (greedy["verdict"], "strands-gpus" in codes(greedy)) == ("starts", True)


def test_the_account_is_named_only_where_there_are_several(build):
    assert "--account" not in build()["command"]
    assert "--account=bio" in build(snapshot=LAB / "strict/snapshots/22.05-idle")["options"]


def test_a_qos_is_found_where_the_partition_needs_one(build):
    answer = build("--gres=gpu:h200:1", LAB / "strict/snapshots/22.05-idle")
    assert (answer["verdict"], any(word.startswith("--qos") for word in answer["options"])) == ("starts", True)


def test_the_shell_and_the_program_run_on_the_node(build, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/zsh")
    assert "srun" not in build()["command"]
    assert build("-- nvidia-smi -L")["command"].endswith(" srun --cpus-per-task=4 --unbuffered nvidia-smi -L")
    assert build(snapshot=LAB / "strict/snapshots/26.05-idle")["command"].endswith(" srun --pty /bin/zsh")
    assert build("--sbatch -- python a.py")["command"].endswith(" '--wrap=export PYTHONUNBUFFERED=1; python a.py'")


@pytest.mark.parametrize(
    ("vram", "landing"),
    [("60G", {"amp02"}), ("45G", {"shard01"}), ("48G", {"shard01"}), ("14G", {"mixed01"}), ("30G", {"wina"})],
)
def test_vram_lands_only_on_the_smallest_card_that_suffices(build, vram, landing):
    assert nodes(build(f"--vram {vram}")) == landing


def test_vram_prefers_what_starts_and_counts_an_unsettled_card_at_its_smallest(build):
    answer = build("--vram 14G", BUSY)
    assert (answer["verdict"], nodes(answer) & {"mixed01", "wina"}) == ("starts", set())


def test_vram_excludes_nodes_where_no_feature_tells_them_apart(build, tmp_path):
    snapshot = altered(tmp_path, nodes=("a100,40gb", "a100,80gb,40gb,nvlink"))
    answer = build("--vram 60G -p gpu", snapshot)
    assert ("--exclude=amp01" in answer["options"], nodes(answer)) == (True, {"amp02"})


def test_too_much_vram_names_the_largest(build):
    answer = build("--vram 130G")
    assert (answer["verdict"], "the largest is A100, with 80 GB" in answer["summary"]) == ("never", True)


def test_unlike_cards_get_advice(build):
    assert "unlike-cards" in codes(build("-p gpu -N2"))


@pytest.fixture
def site(monkeypatch, tmp_path):
    def use(text):
        (tmp_path / "site.toml").write_text(text)
        monkeypatch.setenv("GPUTUI_SITE", str(tmp_path / "site.toml"))

    use((ROOT / "examples/site.toml").read_text())
    return use


@pytest.mark.parametrize("options", ["", "--sbatch", "-p win --gres=gpu:2", "--script --launcher per-gpu -- x"])
def test_defaults_obey_the_site(build, site, options):
    answer = build(options)
    assert (answer["verdict"], complaints(answer)) == ("starts", [])
    assert ("--output=slurm-%j.out" in answer["options"]) == ("--s" in options)


def test_breaking_a_rule_is_a_warning_that_quotes_it(gputui, site):
    ran = gputui("check", "--json", "--from", IDLE, "-p", "win", "--gres=gpu:1", "-c8", "--mem=64G")
    messages = " ".join(one["message"] for one in ran.json["findings"] if one["code"] == "site-rule")
    assert (ran.status, ran.json["verdict"]) == (0, "starts")
    assert all(rule in messages for rule in ("required = ['nodes'", "per_gpu cpus = 7", "per_gpu memory = 32G"))
    assert "wina" not in messages


def test_the_sites_other_keys(build, site):
    site("""version = 1
        cpus_per_gpu = [6, 12]
        gpu_option = "gpus-per-node"
        typed_gpus = true
        interactive_command = "srun"
        interactive_partitions = ["debug"]
        forbidden = ["exclusive"]
        nodes = [{names = "rtx[01-02]", card = "RTX 3090"}]""")
    command = build("--vram 20G")["command"]
    assert all(word in command for word in ("srun ", "=debug", "--gpus-per-node=RTX2080:1", "task=6", "--pty"))
    assert ("site-rule", None) in complaints(build("--exclusive"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("version = 1\nrequird = []", "requird: no such key here; did you mean required?"),
        ('version = 1\n[[nodes]]\nnames = "a"\nper_gpu = {memory = 12}', "nodes[0].per_gpu.memory: 12 is not a size"),
        ("version = 1\nscratch = /local", "line 2"),
        ("version = 2", "version"),
    ],
)
def test_a_mistake_in_the_site_file_is_named_and_the_builder_goes_on(build, site, text, named):
    site(text)
    answer = build()
    assert answer["verdict"] == "starts"
    assert any(one["code"] == "site-file" and named in one["message"] for one in answer["findings"])


def test_data_over_the_scratch_ceiling(build, site, tmp_path):
    site('version = 1\nnodes = [{names = "win[a]", per_gpu = {scratch = "1M"}}]'.replace("win[a]", "wina"))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/large").write_bytes(b"x" * 2**21)
    assert ("data-too-large", None) in complaints(build("-p win --stage data -- x"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--launcher=torchrun --gpus=8", {"--nodes=2", "--gpus-per-node=4", "--ntasks-per-node=1"}),
        ("--launcher=per-gpu --gpus=6", {"--nodes=2", "--gpus-per-node=3", "--ntasks-per-node=3"}),
        ("--launcher=per-gpu --gpus=a100:4 -N2", {"--gpus-per-node=a100:2", "--ntasks-per-node=2"}),
    ],
)
def test_a_launcher_gets_as_many_gpus_on_every_node(build, options, expected):
    answer = build(f"{options} -- python train.py")
    assert answer["verdict"] == "starts" and expected < set(answer["options"])
    assert "torchrun" not in options or "--nproc_per_node=4 " in answer["script"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--launcher=torchrun", "--gpus=5", "-N2", "--", "train.py"], "as many GPUs on every node"),
        (["--script", "--", "bash x.sh"], "leave out the quotes"),
        (["--script", "job.sh"], "a batch script already"),
    ],
)
def test_a_script_that_would_fail_is_refused(gputui, words, cause):
    Path("job.sh").write_text("#!/bin/bash\n#SBATCH -p gpu\n")
    ran = gputui("build", "--from", IDLE, *words)
    assert (ran.status, ran.out) == (2, "") and cause in ran.err


def test_a_named_batch_script_brings_its_header_and_its_faults(build):
    Path("good.sh").write_text("#!/bin/bash\n#SBATCH -p gpu -G 2\ntrue\n")
    Path("bad.sh").write_text("#!/bin/bash\n#SBATCH -p gpu -G 2 --time=12h\ntrue\n")
    assert build("good.sh")["command"].startswith("sbatch ") and "--gpus=2" in build("good.sh")["options"]
    assert build("--sbatch bad.sh")["verdict"] == "never"


def test_a_program_in_this_folder_is_found_by_the_script(build):
    Path("train").touch()
    assert build("--script -- train 1")["script"].endswith("\n./train 1\n")


@pytest.mark.parametrize("gres", ["a100:1", "A100:1", "GPU:a100:1", "gpus:a100:1", "gpu:A100:1"])
def test_every_fix_for_a_misnamed_gpu_keeps_a_gpu(gputui, gres):
    answer = gputui("check", "--json", "--from", IDLE, "-p", "gpu", f"--gres={gres}").json
    assert "--gres=gpu:a100:1" in answer["fixes"][0]["options"] and "no-gpu-requested" not in codes(answer)
    assert all("--gres=gpu" in " ".join(fix["options"]) for fix in answer["fixes"])


def test_a_partition_without_that_much_vram_is_left_for_one_with_it(build):
    answer = build("--vram=60G -p win")
    assert "60 GB of VRAM" in answer["summary"] and "--partition=gpu" in answer["fixes"][0]["options"]


@pytest.mark.parametrize(
    ("directive", "verdict", "option"),
    [
        ("--time=2 days", "never", "--time=2-00:00:00"),
        ("-output=o.log", "starts", "--output=utput=o.log"),
        ("--array=1-10:2%", "starts", "--array=1-10:2%"),
    ],
)
def test_odd_directives_are_read_as_sbatch_reads_them(gputui, directive, verdict, option):
    Path("job.sh").write_text(f"#!/bin/bash\n#SBATCH -p gpu -G 1\n#SBATCH {directive}\ntrue\n")
    answer = gputui("check", "--json", "--from", IDLE, "job.sh").json
    assert answer["verdict"] == verdict and option in answer["options"]


@pytest.mark.parametrize(("partition", "warned"), [("gpu", True), ("whole", False)])
def test_a_step_may_use_a_whole_node_that_the_job_is_given(gputui, partition, warned):
    Path("job.sh").write_text(f"#!/bin/bash\n#SBATCH -p {partition} -G 1 -n1 -c4\nsrun -c32 python t.py\n")
    assert ("step-too-large" in codes(gputui("check", "--json", "--from", IDLE, "job.sh").json)) == warned


def test_naming_the_default_account_and_qos_changes_no_fix(gputui):
    def fixes(*more):
        answer = gputui("check", "--json", "--from", BUSY, "-p", "win", "--gres=gpu:3", "-t", "5-0", *more).json
        return [fix["summary"] for fix in answer["fixes"]]

    assert fixes("--account=physics", "--qos=normal") == fixes()
    assert fixes()[0].startswith("Use --partition=gpu --gres=gpu:a100:3 --time=2-00:00:00 ")


@pytest.mark.parametrize("options", ["-N2 --gpus=8", "--gpus=6", "-n4 --gpus-per-task=1", "-G2 --ntasks-per-gpu=2"])
def test_a_shell_in_a_job_of_several_tasks_is_the_interactive_step(build, options):
    assert build(f"{options} -- bash")["command"].endswith(" srun --interactive --preserve-env --pty bash")


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("", "interactive"),
        ("-n2 -- bash", "interactive"),
        ("-- python train.py", "interactive"),
        ("--ntasks-per-node=2 -- python train.py", "gputui"),
        ("--launcher=per-gpu -- python train.py", "gputui"),
        ("-J mine", "mine"),
    ],
)
def test_the_name_lets_lightning_start_its_workers_where_srun_does_not(build, options, name):
    assert f"--job-name={name}" in build(f"--gres=gpu:2 {options}")["options"]


def test_every_srun_of_a_script_passes_the_environment_on(build):
    script = build("-N2 --export=NONE --stage data -- x")["script"]
    assert [line.split()[1] for line in script.splitlines() if line.split()[:1] == ["srun"]] == ["--export=ALL"] * 2


def test_data_is_staged_on_every_node_of_a_range(build):
    assert "coproc gputui_keepers" in build("-N1-2 --launcher=per-gpu --stage data -- x")["script"]


def test_an_array_goes_where_more_of_its_tasks_run_at_once(build):
    """win is the cheapest, but its QOS lets this user run only one more GPU."""
    assert "--partition=win" in build("--sbatch", BUSY)["options"]
    assert "--partition=gpu" in build("--sbatch --array=1-4", BUSY)["options"]
