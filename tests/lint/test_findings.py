import shutil

import pytest

from tests.support import IDLE, LAB, TESTS, complaints

SCRIPTS = TESTS / "batch_scripts"
EXPECTED = [line.split("\t")[:2] for line in (SCRIPTS / "expected.tsv").read_text().splitlines()[1:]]
BODIES = [line.split("\t")[:2] for line in (SCRIPTS / "bodies/expected.tsv").read_text().splitlines()[1:]]
ONE, FOUR = "--gres=gpu:1 -c1", "-N1 --gres=gpu:4"
C10D = "--rdzv_backend=c10d --rdzv_endpoint=$(hostname):29500"


@pytest.fixture
def check(gputui):
    return lambda *words: gputui("check", "--json", "--from", IDLE, *words).json


@pytest.mark.parametrize(("name", "lines"), EXPECTED)
def test_the_cases_with_known_answers(check, name, lines):
    found = [str(line or "null") for _, line in complaints(check(SCRIPTS / name))]
    assert found == [] if lines == "clean" else len(found) == 1 and found[0] in lines.split(",")


@pytest.mark.parametrize(("name", "lines"), BODIES)
def test_the_bodies_with_known_answers(check, name, lines):
    findings = check(SCRIPTS / "bodies" / name)["findings"]
    found = [str(row["line"]) for row in findings if row["severity"] != "advice" or row["code"] == "hidden-failure"]
    assert found == [] if lines == "clean" else len(found) == 1 and found[0] in lines.split(",")


@pytest.mark.parametrize(
    ("body", "words"),
    [("x\n" * 140_000, "only its directives are checked"), ("f() { f; }; f", "not all are checked")],
    ids=["long", "deep"],
)
def test_a_body_past_the_limits_is_said_to_be_unchecked(check, script, body, words):
    answer = check(script(ONE, body))
    assert answer["verdict"] == "starts" and any(words in finding["message"] for finding in answer["findings"])


@pytest.mark.parametrize(
    ("header", "body", "code"),
    [
        (ONE, "  #SBATCH --mem=4G\npython a.py", "inert-directive"),
        (ONE, "#SBACTH --mem=4G\npython a.py", "inert-directive"),
        (ONE, "#PBS -l mem=4gb\npython a.py", "foreign-directive"),
        (f"{ONE} -o ~/log.out", "true", "variable-in-directive"),
        (f"{ONE} --gpus-per-node=2", "true", "overridden-option"),
        (f"{ONE} -a 0-3 -o all.log", "true", "shared-array-log"),
        (f"{ONE} --mem-per-cpu=4", "true", "memory-without-unit"),
        (f"{ONE} --cpus-per-gpu=4", "true", "conflicting-options"),
        (f"{ONE} -C Skylake", "true", "unknown-feature"),
        (f"{ONE} -q long", "true", "bad-qos"),
        (ONE, "export CUDA_VISIBLE_DEVICES=0,1", "visible-devices"),
        (ONE, "CUDA_VISIBLE_DEVICES='0-3' python a.py", "visible-devices"),
        (FOUR, "for i in {0..7}; do\n CUDA_VISIBLE_DEVICES=7 python a.py $i &\ndone\nwait", "visible-devices"),
        (FOUR, "N=8\ntorchrun \\\n --nproc-per-node $N a.py", "more-workers-than-gpus"),
        (FOUR, "accelerate launch --num_processes 8 a.py", "more-workers-than-gpus"),
        (f"{FOUR} -n4", "srun apptainer exec --nv x.sif bash -c 'torchrun --nproc_per_node=4 a.py'", "launcher-tasks"),
        (f"{FOUR} -n1", "srun python a.py fit --trainer.devices=4", "lightning-tasks"),
        (f"{FOUR} -n4", "# PyTorch Lightning\npython a.py", "lightning-tasks"),
        (f"{ONE} -n4", "srun python a.py", "tasks-share-gpus"),
        (f"{ONE} -N2", "torchrun --nnodes=2 a.py", "unused-nodes"),
        ("--gres=gpu:1 -c4", "srun python a.py", "srun-cpus"),
        (ONE, "for s in 1 2; do\n python a.py $s > $s.log 2>&1 &\ndone\necho started", "background-without-wait"),
        (ONE, "(cd a; python a.py) &", "background-without-wait"),
    ],
)
def test_each_kind_of_fault(check, script, header, body, code):
    assert [found for found, _ in complaints(check(script(header, body)))] == [code]


@pytest.mark.parametrize(
    ("header", "body"),
    [
        (ONE, "nvidia-smi -l 5 > gpu.log &\npython a.py"),
        (ONE, "python server.py &\nsleep 5\npython client.py && echo ok"),
        (ONE, 'run() { python a.py "$1" & }\nrun 1\nrun 2\nwait'),
        (ONE, "cat > next.sh <<'EOF'\n#SBATCH --mem=1G\nCUDA_VISIBLE_DEVICES=7 x &\nEOF\necho 'a & b' # c &"),
        (ONE, 'python a.py &> log\nexport CUDA_VISIBLE_DEVICES=""\nx=$((1 & 2))'),
        (f"{ONE} --mail-type=END\n--mail-type=FAIL", "CUDA_VISIBLE_DEVICES=0 python a.py"),
        (FOUR, "for i in 0 1 2 3; do CUDA_VISIBLE_DEVICES=$i python a.py & done; wait"),
        (FOUR, "torchrun --standalone --nproc_per_node=$SLURM_GPUS_ON_NODE a.py"),
        (f"{FOUR} -n4", "srun -n1 torchrun --nproc_per_node=4 a.py"),
        (f"{FOUR} --ntasks-per-node=4", "srun python a.py --trainer.devices 4"),
        ("-N2 --gres=gpu:2 --ntasks-per-node=1", f"srun torchrun --nnodes=2 --nproc_per_node=2 {C10D} a.py"),
        ("-N2 --gres=gpu:2", "srun accelerate launch --config_file two.yaml --num_processes 4 a.py"),
        (f"{ONE} -n8", "srun gmx_mpi mdrun"),
        ("--gres=gpu:1 -c4", "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK\nsrun python a.py"),
        ("--gres=gpu:1 --exclusive -C a100", "torchrun --nproc_per_node=4 a.py"),
        (f"{ONE} --mem=500 # gputui: disable=memory-without-unit", "true"),
        (f"{ONE} --priority=1", "# gputui: disable=priority-ignored\ntrue"),
    ],
)
def test_a_correct_script_gets_no_complaint(check, script, header, body):
    assert complaints(check(script(header, body))) == []


def test_newer_releases_make_the_log_folder_and_pass_cpus_on(gputui, script):
    path = script("--gres=gpu:1 -c4 -o logs/x", "srun python a.py")
    assert complaints(gputui("check", "--json", "--from", LAB / "campus/snapshots/24.11-idle", path).json) == []


def test_processes_are_counted(check, script):
    findings = check(script("-N2 --ntasks-per-node=2 --gpus-per-task=1", "srun python a.py"))["findings"]
    assert "srun starts 4 processes on 2 nodes; each sees only its own 1 GPU" in [one["message"] for one in findings]


def test_every_cause_of_a_never_stands_on_its_line(check, script):
    path = script("--gres=gpu:RTX2080:1\n-c 41\n--mem=1T\n-t 3-0", base="-p gpu")
    assert complaints(check(path)) == [("too-many-cpus", 4), ("too-much-memory", 5), ("time-limit", 6)]


def test_a_heterogeneous_job_is_unknown(check, script):
    answer = check(script(f"{ONE}\nhetjob\n-c 999"))
    assert (answer["verdict"], "heterogeneous" in answer["summary"], complaints(answer)) == ("unknown", True, [])


def test_without_slurm_the_findings_remain(gputui):
    status, *_ = ran = gputui(
        "check", "--json", SCRIPTS / "two-memory-options.sbatch", SCRIPTS / "clean-comments.sbatch"
    )
    assert status == 1
    assert [(one["verdict"], len(complaints(one))) for one in ran.all] == [("unknown", 1), ("unknown", 0)]


@pytest.mark.parametrize(
    "name", ["crlf", "en-dash", "decimal-memory", "late-directive", "blank-in-name", "wrong-case-type"]
)
def test_certain_repairs(gputui, check, tmp_path, name):
    path = tmp_path / "job"
    shutil.copyfile(SCRIPTS / f"{name}.sbatch", path)
    path.chmod(0o750)
    before = path.read_bytes()
    assert gputui("check", "--from", IDLE, "--diff", path).out.startswith("--- ")
    assert path.read_bytes() == before
    assert gputui("check", "--from", IDLE, "--fix", path).status == 0
    assert (complaints(check(path)), path.stat().st_mode & 0o777) == ([], 0o750)


def test_repairs_keep_every_other_byte(gputui, tmp_path):
    path = tmp_path / "job"
    path.write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\n# L\xe4uft \r\n#SBATCH \xe2\x80\x93time=2h  --mem=32 # x\r\nrun")
    (tmp_path / "link").symlink_to(path)
    gputui("check", "--fix", "link")
    assert path.read_bytes() == b"#!/bin/sh\n# L\xe4uft \n#SBATCH --time=02:00:00  --mem=32 # x\nrun"


def test_a_bad_file_costs_only_itself(gputui, tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "huge").write_bytes(b"#" * 5 * 2**20)
    (tmp_path / "wide").write_text((SCRIPTS / "clean-short-flags.sbatch").read_text(), "utf-16")
    ran = gputui("check", "--json", "--from", IDLE, "binary", "huge", "gone", "wide")
    assert ran.status == 2
    assert [complaints(one)[0][0] for one in ran.all] == ["unreadable"] * 3 + ["wide-encoding"]
    assert "binary file" in ran.err and "over 4 MiB" in ran.err and "--gpus=1" in ran.all[3]["options"]


@pytest.mark.parametrize(("release", "verdict"), [("22.05", "never"), ("24.11", "starts")])
def test_an_inherited_cpus_per_gpu_gives_way_only_on_newer_releases(gputui, monkeypatch, release, verdict):
    monkeypatch.setenv("SBATCH_CPUS_PER_GPU", "2")
    snapshot = IDLE.with_name(f"{release}-idle")
    assert gputui("check", "--json", "--from", snapshot, "-p", "gpu", "--gres=gpu:1", "-c4").json["verdict"] == verdict


@pytest.mark.parametrize(
    ("header", "body", "code", "severity"),
    [
        ("-J a\n-J b", "true", "repeated-option", "advice"),
        ("--gres=gpu:1\n--gres=gpu:a100:1", "true", "repeated-option", "advice"),
        ("--gres=gpu:1\n--gres=gpu:a100:2", "true", "repeated-option", "warning"),
        ("-c4", "true\n#SBATCH -c4\ntrue", "late-directive", "advice"),
        ("-c4", "true\n#SBATCH --mail-type=END\ntrue", "late-directive", "warning"),
        ("-c4", "true\n#SBATCH -c8\ntrue", "late-directive", "error"),
        ("-c4", "#SBTACH --ntasks=1\ntrue", "inert-directive", "advice"),
        ("-n4", "#SBTACH --nodes=1\ntrue", "inert-directive", "warning"),
        ("-c4", "#sbatch --export=A=1 job.sh\ntrue", "inert-directive", "advice"),
    ],
)
def test_a_directive_without_effect_is_as_grave_as_what_is_lost(check, script, header, body, code, severity):
    assert [found["severity"] for found in check(script(header, body))["findings"] if found["code"] == code] == [
        severity
    ]


@pytest.mark.parametrize(("option", "code"), [("--account", "bad-account"), ("--qos", "bad-qos")])
def test_each_of_two_faults_is_told_its_own_part_of_the_fix(check, option, code):
    told = {found["code"]: found["message"] for found in check(option, "nope", "--gres=gpu:1")["findings"]}
    assert told[code].endswith(f". Drop {option}")
    assert ". Use --partition=" in told["no-gpu-here"] and option not in told["no-gpu-here"]


def test_a_typed_srun_that_exports_one_variable_loses_the_others(check):
    assert complaints(check("srun -p gpu -G1 --export=SEED=7 python fit.py")) == [("lost-environment", None)]


@pytest.mark.parametrize("form", [(), ("--sbatch",), ("--script",)], ids=["salloc", "wrapped", "script"])
def test_build_tells_of_an_idle_gpu_however_the_program_is_started(gputui, form):
    answer = gputui("build", "--json", "--from", IDLE, "-pgpu", "-G2", *form, "--", "vllm", "serve", "m").json
    assert complaints(answer) == [("unused-gpus", None)]
