from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.host.job_files import code_run_by
from gputui.jobs import script_reads
from gputui.jobs.script_reads import variables_to_record


def taken_from_outside(script):
    code = code_run_by(script, (), [str(Path.cwd())])
    return code.variables_read - script_reads.variables_set(code.shell)


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ('run --model="$MODEL" ${LR:-0.1} ${#SEEDS[@]}', "MODEL LR SEEDS"),
        ("MODEL=${MODEL:-small}; run $MODEL", "MODEL"),
        ('export MODEL="a ${MODEL}"', "MODEL"),
        ('[ -z "$N" ] && N=3; run $N', "N"),
        ("run $((SEED + 1))", "SEED"),
        ("run lr=$lr", "lr"),
        ("srun bash -c 'run $SEED'", "SEED"),
        ("""python -c 'import os; print(os.getenv("SEED"))'""", "SEED"),
        ("N=3; run $N # $OLD", ""),
        ("for seed in 1 2; do run $seed; done", ""),
        ('for ((i = 1; i < 3; i++)); do to["a b"]=$i; run ${to[@]}; done', ""),
        ("while read -r a b; do run $a $b; done <list", ""),
        ("all=(a b); run ${all[SLURM_ARRAY_TASK_ID]} $1 $@ $? $$", ""),
        ("cd $SLURM_SUBMIT_DIR; PATH=$HOME/bin:$PATH run $SCRATCH $CUDA_VISIBLE_DEVICES | awk '{print $NF}'", ""),
    ],
)
def test_the_variables_that_a_script_takes_from_outside(script, names):
    assert taken_from_outside(script) == set(names.split())


def test_the_files_that_a_script_names_are_read_too():
    Path("src/lib").mkdir(parents=True)
    Path("settings.sh").write_text("DATA=/d\nsource settings.sh\n")
    Path("src/train.py").write_text('from lib import shards\nos.environ["A"] = "1"\nos.environ.get("MODEL", "x")\n')
    Path("src/lib/shards.py").write_text(
        'os.environ["SLURM_ARRAY_TASK_COUNT"], os.getenv("FOLD"), os.getenv("HF_TOKEN")'
    )
    script = "source $SLURM_SUBMIT_DIR/settings.sh; cd src; python -m train $DATA"
    assert taken_from_outside(script) == {"MODEL", "FOLD", "HF_TOKEN"}
    code = code_run_by(script, (), [str(Path.cwd())])
    assert code.counts_its_tasks
    recorded = variables_to_record(code, {"FOLD": "2", "HF_TOKEN": "hf_abc", "OTHER": "1", "SBATCH_QOS": "a"})
    assert {name: value for name, value in recorded.items() if value is not None} == {
        "FOLD": "2",
        "HF_TOKEN": "",
        "SBATCH_QOS": "a",
    }


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("run >a.log 2>>b.log 2>&1; run | tee -a c.log | tee d.txt; set -eo pipefail", "a.log d.txt"),
        ('OUT="runs/${NAME:-x}"; run &>"$OUT/log"', "runs/x/log"),
        ("run >log_$SEED.out; srun -o step.log run >model.pt", "log_*.out step.log"),
        ("OUT=runs/$SLURM_JOB_ID; run >$OUT/a.log 2>/dev/null; run >$(date +%s).log; srun -o %j.log run", ""),
    ],
)
def test_the_logs_that_a_script_writes_afresh(script, names):
    assert script_reads.logs_written_afresh(script, {}) == names.split()


@given(st.text("$ {}=\"'#\n;ab.pysh/-m[~\0", max_size=40), st.from_regex(r"X_[A-Z]{1,4}", fullmatch=True))
def test_a_variable_on_the_first_line_is_found_whatever_follows(rest, name):
    assert name in taken_from_outside(f"echo ${{{name}}}\n{rest}")
