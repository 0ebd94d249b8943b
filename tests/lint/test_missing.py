"""What a body needs and this machine lacks, with stand-ins for Slurm and for the module command."""

import pytest

from tests.cli.conftest import slurm  # noqa: F401

AVAILABLE = "/opt/modules:\ncuda/\ncuda/12.1(default)\ncuda/12.4\npytorch/2.3\n"


@pytest.fixture
def missing(gputui, script, slurm, tmp_path):  # noqa: F811
    slurm()
    for name in ("train.py", "run1.py", "solver", "src/fit.py", ".venv/bin/activate", "images/torch.sif"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def run(body, header="-G1"):
        findings = gputui("check", "--json", script(header, f"export PATH=$PATH:/opt\n{body}")).json["findings"]
        return [(found["severity"], found["message"]) for found in findings if found["code"].startswith("missing-")]

    return run


@pytest.mark.parametrize(
    ("body", "near"),
    [
        ("python trian.py", "train.py"),
        ("srun torchrun --standalone trian.py", "train.py"),
        ("cd src; python fti.py", "fit.py"),
        ("cd scr; python fit.py", "src"),
        ("python $SLURM_SUBMIT_DIR/src/fitt.py", "src/fit.py"),
        ("cd src; python train.py", "/train.py"),
        ("source -- venv/bin/activate", ".venv/bin/activate"),
        ("apptainer exec --nv images/troch.sif python /opt/t.py", "images/torch.sif"),
        ("./sovler", "./solver"),
    ],
)
def test_a_near_name_makes_a_warning(missing, body, near):
    ((severity, message),) = missing(body)
    assert severity == "warning" and message.endswith(f"{near}?")


@pytest.mark.parametrize("body", ["python run2.py", "cd /gpfs/me; python t.py", "python /gpfs/me/t.py"])
def test_without_one_it_is_advice(missing, body):
    assert [severity for severity, _ in missing(body)] == ["advice"]


@pytest.mark.parametrize(
    "body",
    [
        "cd src && python fit.py",
        "git clone https://example.org/a/repo.git; python repo/t.py",
        "gcc a.c -o prog; ./prog",
        "for d in a b; do mkdir run_$d; done; cd run_a",
        "cat > make.sh <<E\nmkdir out\nE\nbash make.sh; cd out",
        "K=1; if [ $K = 2 ]; then exit; else python t.py; fi",
        "python -m venv v; source v/bin/activate",
        "tar xf code.tar; python code/t.py",
        "[ -f site.sh ] && source site.sh",
        "python /local/scratch/t.py",
        "module load anything",
    ],
)
def test_what_the_job_makes_or_may_find_is_not_missed(missing, body):
    assert missing(body) == []


def test_paths_start_from_the_jobs_folder(missing):
    assert missing("python fit.py", "-G1 --chdir=src") == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("module load cuda cuda/12.4 pytorch", []),
        ("module use ~/modules; module load mine", []),
        ("ml pytroch", [("warning", "there is no module pytroch here; did you mean pytorch?")]),
        ("module add cuda/12.3", [("warning", "there is no module cuda/12.3 here; did you mean cuda/12.4?")]),
        ("module load gromacs", [("advice", "there is no module gromacs here; see `module avail`")]),
    ],
)
def test_modules_are_asked_for(missing, fake, body, expected):
    fake("modulecmd", f"printf '{AVAILABLE}' >&2")
    assert missing(body) == expected


def test_lmod_is_asked_for_hidden_modules_and_to_list_where_it_is_read(missing, fake, monkeypatch):
    listing = 'case "$*" in *--show_hidden*) echo cuda/11.8;; esac; echo cuda/12.1'
    fake("lmod", f'case "$*" in *--no_redirect*) exec >&2;; esac; {listing}')
    monkeypatch.setenv("LMOD_CMD", "lmod")
    assert missing("module load cuda/11.8") == []
    assert missing("module load cuda/12.2") == [
        ("warning", "there is no module cuda/12.2 here; did you mean cuda/12.1?")
    ]


def test_a_hidden_module_of_environment_modules_is_there(missing, fake):
    fake("modulecmd", 'exec >&2; case "$*" in *--all*) echo "cuda/11.8 <H>";; esac; echo cuda/12.1')
    assert missing("module load cuda/11.8") == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('eval "$(micromamba shell hook -s bash)"; micromamba activate x', ["warning"]),
        ("mamba run -n x ./solver", ["warning"]),
        ("pixi run ./solver", ["advice"]),
        ("module load mamba; mamba run -n x ./solver", []),
        ('bash -c "$(declare -f my_mamba); my_mamba"', []),
        ("command -v mamba && mamba env list", []),
    ],
)
def test_the_tool_that_sets_a_program_up_must_be_there(gputui, missing, script, monkeypatch, body, expected):
    monkeypatch.setattr("shutil.which", lambda name, path=None: None if "mamba" in name or name == "pixi" else name)
    findings = gputui("check", "--json", script("-G1", body)).json["findings"]
    assert [found["severity"] for found in findings if found["code"] == "missing-file"] == expected


def test_port_tells_of_a_missing_conda(gputui, missing, script, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, path=None: None if name == "mamba" else name)
    assert "there is no mamba on your PATH" in gputui("port", script("-A far -G1", "mamba run -n x ./solver")).err


def test_port_lists_what_is_not_here(gputui, missing, script, tmp_path):
    ran = gputui("port", script("-A far -G1", f"ml A\npython train.py --in /gpfs/x --out {tmp_path}/new"))
    assert "load A; no module command" in ran.err and "use /gpfs/x; not found" in ran.err


@pytest.mark.parametrize("line", ["bash job.sbatch", "sh -x job.sbatch 1", "nohup bash job.sbatch > log &"])
def test_a_script_run_by_a_shell_is_told_so_first(gputui, missing, script, line):
    script("-G1", "python trian.py")
    first = gputui("check", "--json", line).json["findings"][0]
    assert first["code"] == "not-submitted" and "login node" in first["message"] and "sbatch" in first["message"]
