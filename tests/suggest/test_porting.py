import codecs
import csv
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputui.cli.args import CliArgs
from gputui.cli.port import run
from gputui.lint.site_rules import is_foreign
from gputui.slurm.cluster_source import ClusterSource
from gputui.suggest.porting.intent import intended_gpu
from gputui.syntax.arguments import OptionSetting
from gputui.syntax.options import Dialect
from gputui.syntax.script import read_script
from tests.support import BUSY, IDLE, LAB, TESTS, altered, cluster_of, request_of

FOREIGN = TESTS / "batch_scripts" / "foreign"
EXPECTED = list(csv.DictReader((FOREIGN / "expected.tsv").read_text().splitlines(), delimiter="\t"))
VRAM_ON = {"amp01": 40, "amp02": 80, "wina": 32, "winb": 11, "mixed01": 16, "shard01": 48, "rtx01": 8, "rtx02": 8}


def script_of(options, body="srun python train.py\n"):
    return "#!/bin/bash\n" + "".join(f"#SBATCH {option}\n" for option in re.split(r" (?=-|hetjob)", options)) + body


@pytest.fixture
def port(gputui, tmp_path):
    def run(options, snapshot=IDLE):
        (tmp_path / "job.sh").write_text(options if options.startswith("#!") else script_of(options))
        return gputui("port", "--json", "--from", snapshot, "job.sh").json

    return run


def given_up(answer):
    return [finding["message"] for finding in answer["findings"] if finding["code"] == "given-up"]


@pytest.mark.parametrize("snapshot", [IDLE, BUSY], ids=["idle", "busy"])
@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["script"])
def test_a_foreign_script_keeps_its_gpus_vram_and_time(gputui, row, snapshot):
    before = (FOREIGN / row["script"]).read_text()
    ran = gputui("port", "--json", "--from", snapshot, FOREIGN / row["script"])
    answer = ran.json
    assert (ran.status, given_up(answer)) == (0, [])
    assert answer["verdict"] == "starts" or (snapshot, answer["verdict"]) == (BUSY, "waits")
    assert {fit["gpus"] for fit in answer["fits"]} == {int(row["gpus"])}
    assert min(VRAM_ON[node] for fit in answer["fits"] for node in fit["nodes"]) >= int(row["least vram"])
    assert answer["script"].partition("\n\n")[2] == before.partition("\n\n")[2]
    assert next(line for line in before.splitlines() if "--time" in line or " -t " in line) in answer["script"]
    assert not any(option.startswith(("--account", "--qos")) for option in answer["options"])


@pytest.mark.parametrize(
    ("options", "gb"),
    [
        ("--gres=gpu:1", 0),
        ("--gres=gpu:tesla:1", 0),
        ("--gres=gpu:a100:1", 40),
        ("--gres=gpu:2080ti", 11),
        ("--gpus=3090:2", 24),
        ("--gpus=v100l:1", 32),
        ("--gpus-per-node=A100fat:1", 80),
        ("--gres=gpu:a100-2g-10gb:1", 10),
        ("--gres=gpu:volta:1", 16),
        ("--gres=gpu:1 -C volta32gb", 32),
        ("--gres=gpu:1 -C gpu&hbm80g", 80),
        ("--gres=gpu:1 -C a100|v100", 16),
        ("--gres=gpu:1 -C [rtx6k|a40]&ib", 24),
        ("--gres=gpu:a100:1 -C 80gb", 80),
        ("--gres=gpu:1 -C 256gb", 0),
        ("--gres=gpu:v100:1 -C 64gb", 16),
        ("--gpus=1 --gres=gpumem:30G", 30),
        ("--gres=gpu:1,VRAM:24G", 24),
        ("--gres=gpu:a100:1,gpumem:60g", 80),
        ("--gres=gpu:1,VramPerGpu:10G", 10),
        ("--gres=gpu:1,gpumem:11.5G", 12),
        ("--gres=gpu:1 -C a100&gpu80", 80),
        ("--gres=gpu:1 -p gpu40", 0),
        ("--gres=gpu:1,nvme:80", 0),
        ("--gres=gpu:1 -p gpuA100x4", 40),
        ("--gres=gpu:1 -p qgpuh100long", 80),
        ("--gres=gpu:1 -p gpu-a100-80g", 80),
        ("--gres=gpu:1 -p rtx8000,v100", 16),
        ("--gres=gpu:a40:1 -p a100-80g,a40", 48),
        ("--gres=gpu:1 -A abc@a100", 40),
        ("--gres=gpu:1 -A m4000", 0),
        ("--gres=gpu:1 -w node1080", 0),
    ],
)
def test_the_vram_that_a_script_means(options, gb):
    assert intended_gpu(read_script(script_of(options).encode(), "job", Dialect()).settings).gb == gb


@given(st.sampled_from(["gres", "gpus", "constraint", "partition"]), st.text("agpuvk0148:,|&[]-_ ", max_size=24))
def test_any_word_can_be_searched_for_a_card(option, value):
    meant = intended_gpu([OptionSetting(option, value, ())])
    assert bool(meant.gb) == bool(meant.options)


@pytest.mark.parametrize(
    ("options", "expected", "lost"),
    [
        ("-pbig --gres=gpu:1 -t4-0", "--partition=win --gres=gpu:1 --time=4-0", None),
        ("-pbig --gres=gpu:a100:1 -t4-0", "--partition=gpu --gres=gpu:a100:1 --time=2-00:00:00", "2 days instead of 4"),
        ("-pbig --gres=gpu:h200:2 -t60", "--partition=gpu --gres=gpu:a100:2 --time=60 --constraint=80gb", "141 GB"),
        ("-pbig -N2 --gres=gpu:a100:4 -t60", "--partition=gpu --nodes=2 --gres=gpu:a100:4 --time=60", None),
        (
            "-pbig -N1 -n8 --gres=gpu:a100:8 -t60",
            "--partition=gpu --nodes=2 --ntasks=8 --gres=gpu:a100:4 --time=60 --ntasks-per-node=4",
            "8 GPUs on 2 nodes instead of 8 GPUs on 1 node",
        ),
        (
            "-pbig -N2 --gpus-per-node=h100:4 -t60",
            "--partition=gpu --nodes=1 --gpus-per-node=a100:4 --time=60 --constraint=80gb",
            "4 GPUs on 1 node instead of 8",
        ),
        ("-pbig -n8 --gpus-per-task=a100:1 -t60", "--partition=gpu --ntasks=8 --gpus-per-task=a100:1 --time=60", None),
        (
            "-pa100 -n2 -G2 --gpus-per-task=1 -t60",
            "--partition=gpu --ntasks=2 --gpus=a100:2 --gpus-per-task=a100:1 --time=60",
            None,
        ),
        ("-pbig -n4 --gres=gpu:t4:1 -t60", "--partition=gpu --ntasks=4 --gres=gpu:t4:1 --time=60 --nodes=1", None),
        (
            "-Gh100:1 -c72 -t60",
            "--gpus=a100:1 --cpus-per-task=64 --time=60 --partition=gpu --constraint=80gb",
            "64 CPUs",
        ),
        (
            "-Gt4:1 --exclusive -c2 --mem=8G -t60",
            "--gpus=t4:1 --cpus-per-task=2 --mem=8G --time=60 --partition=gpu",
            "--excl",
        ),
        ("-Gmi210:1 -t60", "--gpus=a100:1 --time=60 --partition=gpu --constraint=80gb", "for AMD cards"),
        ("-Gt4:1 -t60 -a1-5000%9", "--gpus=t4:1 --time=60 --array=1-1000%9 --partition=gpu", "1,000 array tasks"),
        ("-Gt4:1 -t60 --image=nginx", "--gpus=t4:1 --time=60 --partition=gpu", "no --image"),
        ("-Gt4:1 -t{time}", "--gpus=t4:1 --partition=gpu", "--time={time}"),
        ("-pgpu-t4 -t60", "--partition=gpu --time=60 --gres=gpu:t4:1", "no number of GPUs"),
        ("-pbig --gres=$GRES -Ct4 -t60", "--partition=gpu --gres=gpu:t4:1 --time=60", "taken as 1"),
        ("-Ct4 -n4 --ntasks-per-gpu=2", "--ntasks=4 --ntasks-per-gpu=2 --gpus=t4:2 --partition=gpu", None),
        (
            "-pa40 -N1 --gpus-per-task=1 --cpus-per-gpu=2 --mem-per-cpu=24G -t60",
            "--partition=gpu --nodes=1 --gpus-per-task=a100:1 --cpus-per-gpu=2 --mem-per-cpu=24G --time=60 --ntasks=1"
            " --constraint=80gb",
            None,
        ),
        ("-n2 --tres-per-task=gres/gpu:t4:1 -t60", "--ntasks=2 --time=60 --gpus-per-task=t4:1 --partition=gpu", None),
        ("-wn[1-3] --gres=gpu:t4:1 -t60", "--gres=gpu:t4:1 --time=60 --partition=gpu", None),
        ("-pbig --gres=gpu:0 -t60", "--partition=cpu --time=60", None),
        ("-pcompute -c8 -t60", "--partition=cpu --cpus-per-task=8 --time=60", None),
        ("-pbig -Aphysics -qshort -Gt4:1 -t60", "--partition=gpu --account=physics --gpus=t4:1 --time=60", None),
        (
            "-Gt4:1 -t60 -Ax -qy --reservation=z -wn1 -xn2 -Lscratch -Mfar -dafterok:7 --gres=lscratch:9 --requeue",
            "--gpus=t4:1 --time=60 --requeue --partition=gpu",
            None,
        ),
    ],
)
def test_what_is_kept_and_what_is_given_up(port, options, expected, lost):
    answer = port(options)
    assert (answer["verdict"], shlex.join(answer["options"])) == ("starts", expected)
    assert [lost in message for message in given_up(answer)] == ([True] if lost else [])
    assert port(answer["script"])["script"] == answer["script"]


@pytest.mark.parametrize("snapshot", [IDLE, BUSY], ids=["idle", "busy"])
@pytest.mark.parametrize(
    ("name", "expected", "told"),
    [
        ("adds-gpu-to-cpu-job", {"--partition=cpu"}, "asks for no GPU"),
        ("ignores-model-size", {"--gpus-per-node=a100:4"}, "GB of VRAM on each of 4 GPUs"),
        ("default-ram-unmentioned", {"--gpus=a100:1"}, "here it gets 2G of RAM"),
        ("mixes-cards-across-nodes", {"--gres=gpu:a100:4", "--nodes=2"}, "8 GPUs on 2 nodes instead of 32"),
        ("spreads-one-node-launcher", {"--gres=gpu:a100:4", "--nodes=1"}, "4 GPUs on 1 node instead of 8"),
    ],
)
def test_a_port_suits_the_commands(port, snapshot, name, expected, told):
    answer = port((TESTS / "batch_scripts/misported" / f"{name}.sbatch").read_text(), snapshot)
    assert expected <= set(answer["options"])
    assert any(told in finding["message"] for finding in answer["findings"])
    assert port(answer["script"], snapshot)["script"] == answer["script"]


@pytest.mark.parametrize(
    ("body", "nodes"),
    [
        ("srun python t.py", 2),
        ("srun -n$SLURM_NNODES torchrun --nnodes=$SLURM_NNODES --nproc_per_node=gpu t.py", 2),
        ("python t.py", 1),
        ("srun -N1 python t.py", 1),
        ("srun -n1 torchrun --standalone --nproc_per_node=gpu t.py", 1),
    ],
)
def test_only_commands_that_would_use_more_nodes_get_them(port, body, nodes):
    assert f"--nodes={nodes}" in port(script_of("-pbig -N1 -n8 --gres=gpu:a100:8 -t60", body))["options"]


@pytest.mark.parametrize(
    ("options", "body", "has_gpu"),
    [
        ("-pfar-gpu -c2 --mem=4G", "python resize.py", False),
        ("-pfar-a100", "nextflow run main.nf", False),
        ("-pfar-gpu -c2 --mem=4G", "python fit.py --device cuda", True),
        ("-pfar-gpu -N1", "./solver", True),
        ("-Cgpu -c12", "./solver", True),
    ],
)
def test_a_gpu_is_added_only_where_the_node_would_have_brought_one(port, options, body, has_gpu):
    assert ("--gres=gpu" in port(script_of(options, body))["script"]) is has_gpu


@pytest.mark.parametrize(
    ("body", "least_gb", "lost"),
    [
        ("python t.py --model_name_or_path org/Llama-2-13b-hf", 32, None),
        ("vllm serve org/Big-70B-Instruct", 80, "about 147 GB"),
        ("python t.py --precision bf16-mixed", 40, None),
    ],
)
def test_the_card_suits_the_model_and_the_precision(port, body, least_gb, lost):
    answer = port(script_of("-pbig -G1 -t60", body))
    assert min(VRAM_ON[node] for fit in answer["fits"] for node in fit["nodes"]) >= least_gb
    assert [lost in message for message in given_up(answer)] == ([True] if lost else [])


def test_a_served_model_overrules_a_card_that_cannot_have_held_it(port):
    answer = port(script_of("-pbig --gres=gpu:v100:1 -t60", "vllm serve Qwen/Qwen3-32B"))
    assert min(VRAM_ON[node] for fit in answer["fits"] for node in fit["nodes"]) == 80


@pytest.mark.parametrize("words", ["--model org/Big-70B-AWQ", "--data web-100B", "--bf16 False", "--out runs/bf16/a"])
def test_other_words_choose_no_card(port, words):
    assert "--gpus=1" in port(script_of("-pbig -G1 -t60", f"python t.py {words}"))["options"]


@pytest.mark.parametrize("options", ["-pgpu -qshort -Aphysics -G1 -Cnvlink -t60", "-pdebug --gres=shard:2", "-c2"])
def test_a_script_for_this_cluster_stays_as_it_is(port, options):
    assert port(options)["script"] == script_of(options)


def test_a_whole_gpu_does_not_become_a_slice(port):
    assert {node for fit in port("-pdebug -G1 -t10")["fits"] for node in fit["nodes"]}.isdisjoint({"mig01"})


def test_an_account_goes_even_where_slurm_takes_any(port, tmp_path):
    lax = altered(tmp_path, config=("associations,limits,qos", "none"))
    assert port("-pgpu -Aabc@a100 -G1", lax)["options"] == ["--partition=gpu", "--gpus=a100:1"]


def test_logs_go_where_they_can_be_written(port, tmp_path):
    (tmp_path / "logs").mkdir()
    answer = port("-pgpu -G1 -o/nowhere/%j.out -elogs/$SLURM_JOB_ID.err -D/nowhere")
    assert answer["options"][2:] == ["--output=%j.out", "--error=logs/%j.err"]


def test_directives_that_sbatch_refuses_or_overrides_are_written_anew(port):
    header = (
        "#SBATCH -p old # why\n#SBATCH -A <your project>\n#SBATCH -N 2\n#SBATCH –-nodes 1\n#SBATCH --gres=gpu:t4:1\n"
    )
    answer = port(f"#!/bin/bash\n{header}#SBATCH --gres=gpumem:10G\n#PBS -q old\ntrue\n")
    assert answer["verdict"] == "starts"
    assert answer["script"].splitlines() == [
        *("#!/bin/bash", "#SBATCH -p gpu # why", "#SBATCH --nodes=1", "#SBATCH --gres=gpu:t4:1"),
        *("#SBATCH --ignore-pbs", "#PBS -q old", "true"),
    ]


def test_the_sites_own_rules_are_kept(port, tmp_path, monkeypatch):
    rules = 'version = 1\nrequired = ["account"]\ngpu_option = "gpus-per-node"\n'
    (tmp_path / "site.toml").write_text(f'{rules}[[nodes]]\nnames = "amp[01-02]"\nper_gpu = {{ cpus = 8 }}\n')
    monkeypatch.setattr("gputui.host.site_file.SYSTEM_FILE", str(tmp_path / "site.toml"))
    answer = port("-pbig --gres=gpu:a100:1 -c24 -t60")
    assert {"--account=physics", "--gpus-per-node=a100:1", "--cpus-per-task=8"} <= set(answer["options"])


@pytest.mark.parametrize("snapshot", sorted(LAB.glob("*/snapshots/22.05-idle")), ids=lambda path: path.parts[-3])
def test_every_site_takes_a_small_job(port, snapshot):
    answer = port("-pbig -Afar -qfar --gres=gpu:k80:1 -c10 --mem=60G -t1-0", snapshot)
    assert answer["verdict"] == "starts"


@pytest.mark.parametrize(
    ("mark", "codec", "end"),
    [
        (b"", "utf-8", "\n"),
        (b"", "latin-1", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\n"),
        (b"", "utf-8", "\r\n"),
        (b"", "utf-8", "\r"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
        (b"", "utf-16-le", "\n"),
        (codecs.BOM_UTF32_LE, "utf-32-le", "\n"),
    ],
)
def test_the_commands_stay_byte_for_byte(capfdbinary, tmp_path, mark, codec, end):
    def saved(options):
        return script_of(options, "# café\necho 'é\xa0'  \n#SBATCH -p late\n\n\tlast").replace("\n", end).encode(codec)

    (tmp_path / "job.sh").write_bytes(mark + saved("-pbig -Gt4:1"))
    run(CliArgs({}, ["job.sh"], ClusterSource(str(IDLE)), None))
    assert capfdbinary.readouterr().out == (b"" if codec == "utf-8" else mark) + saved("-pgpu -Gt4:1")
    assert (tmp_path / "job.sh").read_bytes() == mark + saved("-pbig -Gt4:1")


def test_the_script_goes_to_stdout_and_the_changes_to_stderr(gputui):
    ran = gputui("port", "--from", IDLE, FOREIGN / "h100-by-type.sbatch")
    answer = gputui("port", "--json", "--from", IDLE, FOREIGN / "h100-by-type.sbatch").json
    assert ran.out == answer["script"]
    assert "dropped --account=def-proteins" in ran.err and "H100" in ran.err and "Starts now: 2 GPUs" in ran.err
    assert list(answer) == list(gputui("build", "--script", "--json", "--from", IDLE, "--", "true").json)


def test_the_modules_and_paths_of_the_other_cluster_are_listed(port):
    body = (
        "ml A/1 B\nexport D=/gpfs/me\necho /said\npython t.py --in=$D/x --out /far/$JOB/o --url http://h/p >/dev/null\n"
    )
    found = {finding["code"]: finding["message"] for finding in port(script_of("-pbig -G1", body))["findings"]}
    assert found["missing-module"].startswith("the commands load A/1 and B;")
    assert found["missing-file"].startswith("the commands use /gpfs/me and /far;")


def test_nothing_is_printed_that_can_never_start(gputui, tmp_path):
    (tmp_path / "job.sh").write_text(script_of("-G1 -a2000-3000"))
    ran = gputui("port", "--from", IDLE, "job.sh")
    assert (ran.status, ran.out) == (1, "") and "indices" in ran.err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("train.py", "print(1)\n", "no batch script"),
        ("job.sh", "#!/bin/bash\n#PBS -q gpu\ntrue\n", "no #SBATCH"),
        ("job.sh", script_of("-G1 hetjob -G2"), "heterogeneous"),
    ],
)
def test_what_cannot_be_ported_is_named(gputui, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    ran = gputui("port", "--from", IDLE, name)
    assert (ran.status, ran.out) == (2, "") and cause in ran.err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-p alvis", True),
        ("-p gpu -A def-proteins", True),
        ("-p gpu --gres=gpu:1,nvme:20", True),
        ("-p gpu -G a40:1", True),
        ("-p gpu -G v100:1", True),
        ("-p GPU -G A100:1", False),
        ("-p gpu -A vision --mem=9T", False),
    ],
)
def test_a_slip_does_not_make_a_script_foreign(options, expected):
    assert is_foreign(cluster_of(IDLE), request_of(options)) is expected


OPTIONS = st.sampled_from(
    """-pbig -pgpu -pa40 -N2 -n4 -c6 -G2 --gres=gpu:v100:2 --gres=gpu:1,nvme:9 --gpus-per-node=h100:4 --gpus-per-task=1
    --ntasks-per-node=2 --mem=90G --mem-per-gpu=8G -t3-0 -t20 -C80gb -Afar -qfar --exclusive -wn1 -a0-3""".split()  # noqa: SIM905
)


@settings(max_examples=25)
@given(st.lists(OPTIONS, min_size=1, max_size=6), st.text("ab #$\\'\"\t\né"))
def test_a_port_keeps_the_commands_and_needs_no_second(port, options, commands):
    body = f"true\n{commands}"
    script = port(script_of(" ".join(options), body))["script"]
    assert script.endswith(f"\n{body}") and port(script)["script"] == script
