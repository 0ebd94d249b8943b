import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputui.lint.shell.commands import JobShell, Symbol, VariableUse
from gputui.lint.shell.reader import trace_commands

SLURM = {"SLURM_NNODES": "2", "SLURM_NTASKS": "2", "SLURM_ARRAY_TASK_ID": None}
SLURM |= dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOB_NODELIST", "CUDA_VISIBLE_DEVICES"), Symbol.SET)
JOB = JobShell(SLURM, nodes=2, gpus_on_node=4, folder="/work")
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


def shown(text):
    return [command for command in trace_commands(text, JOB).commands if command.name == "show"]


def last_word(text):
    return shown(text)[-1].words[-1]


def syntax_errors(text):
    return [fault for fault in trace_commands(text, JOB).mistakes if fault.kind in ("unclosed", "unexpected")]


@pytest.fixture(scope="module")
def bash(tmp_path_factory):
    """The words that each call of `show` gets from the real shell."""
    folder = tmp_path_factory.mktemp("bash")
    (folder / "show").write_text('#!/bin/sh\nfor word; do printf "%s\\037" "$word"; done; printf "\\036"\n')
    (folder / "show").chmod(0o755)

    def run(text):
        environment = {"PATH": f"{folder}:/usr/bin:/bin"}
        done = subprocess.run(["bash", "-c", text], cwd=folder, env=environment, capture_output=True, timeout=20)
        return [call.split("\x1f")[:-1] for call in done.stdout.decode().split("\x1e")[:-1]]

    return run


@needs_bash
@pytest.mark.parametrize(
    "text",
    [
        """a="x  y"; e=; show $a "$a" '$a' \\$a p$a"q" $e "$e" "" "$e"$e a\\ b $'t\\tu' é""",
        "x=1; y=2; show $x-$y.z --k=1\\\n2 b\\\n c",
        "show a\n\\\n show b",
        "show a 2>&1\n\\show $((1)){2,3}",
        "show a \\ \nshow b",
        "show == a ==\nshow b =~; show c",
        'e=; unset u; s=v; show ${e:-d} "${e-d}" ${u-d} ${s:+alt} "${u:+alt}" ${u:=new} $u ${e:-${s}x} ${e:-a b}',
        "p=/a/b/c.tar.gz; show ${p##*/} ${p%/*} ${p%%.*} ${p#*/} ${#p} ${p:3:3} ${p: -2} ${p/a/X} ${p//a} ${p^^}",
        'a=(1 "b c" # note\n 3); a+=(4); a[0]=z; show "${a[@]}" ${a[*]} "${a[*]}" ${#a[@]} ${a[-1]} "${a[@]:1:2}"',
        'a=(); show "${a[@]}" ${#a[@]}; a=(p q); show ${!a[@]} $a; n=a; show ${!n}',
        "n=3; show $((n*2+1)) $((7/-2)) $((-7%3)) $(( (n+1) * -n )) $[n-5] $(( $n/2 ))",
        "show {1..3} a{b,c}d {08..10} {5..1..2} '{a,b}' {} {a}",
        "show $(seq 3) $(seq -s, 0 3) `seq 5 | head -n 2 | wc -l` $(echo a b | wc -w) $(dirname /a/b)",
        "a=1 && b=2 && export c=3 || c=4; show $a $b $c; for i in x; do show $i; done; for i in; do show no; done",
        'f() { local v=$1; shift; show $v $# "$@"; w=2; return; show no; }; v=0; f a "b c" d; show $v $w',
        'f() { echo $(($1*2)); }; show $(f 4); set -- a b; show $2 "$*"',
        "x=1; (x=2; show $x); show $x; x=3 true; x=4 | true; show $x; x=5 show $x",
        """n=2; c="show --n=$n \\$n 'a b'"; eval "$c"; $c""",
        """export a=1; b=2 bash -c 'show $a $b $0 "$@"' zero p q; env a=3 bash -c 'show $a'""",
        "export a=1; bash <<E\nshow $a \\$a\nE\nbash -s x <<-'E' &\n\tshow $1\n\tE\nwait\ncat <<E | bash\nshow p\nE",
        "f() { show $1; }; export -f f; bash -c 'f x'; echo show y | sh",
        "show a 2>/dev/null b; 2>&1 show c; { show d; } 2>&1; exit; show e",
        "IFS=, read -ra p <<< a,b; show ${p[1]}; IFS=:; v=x:y; show $v",
        "declare -A m=([a]=1 ['b c']=2); m[d]=3; m+=([a]=4); k=d; show ${m[a]} ${m[$k]} \"${m[b c]}\"",
        "read -r -d '' c <<E\n  show a \\\n b\nE\neval \"$c\"",
        "cat >/dev/null <<E\n E\nshow no\nE\n: $((1<<2)); show '<<E'\nshow yes",
    ],
)
def test_words_are_those_that_bash_gives(bash, text):
    assert [[word.value for word in command.words[1:]] for command in shown(text)] == bash(text)


PIECES = [
    "$a",
    '"$a"',
    "${b}",
    '"${c[@]}"',
    "${c[*]}",
    "'q r'",
    "x",
    "-",
    "\\ ",
    '""',
    "${e:-$a}",
    "${a#p}",
    "$((n-3))",
]
PIECES += ["$(echo $a)", '"$(echo "$b")"', "${#c[@]}", "${b:+y}", "$e", "${a// /_}", "{1,2}", "=", "/", "${c[n]}", " "]


@needs_bash
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_word_that_is_called_known_is_right(bash, words):
    text = f'a="p q"; b=" s "; c=(1 "2 3"); e=; n=1; show {words}'
    values = [word.value for word in shown(text)[0].words[1:]]
    assert None in values or [values] == bash(text)


KEYWORDS = "if then elif else fi for in do done while case esac { } ( ) ; ;; & && | > <<E E [[ ]] [ ] (( )) ! f() f"
GRAMMAR = KEYWORDS.split()
GRAMMAR += ["\n", "\n", "x", "a=1", "a=(", "$a", "${a", '"', "'", "`", "$(", "#", "\\", "srun", "é"]


@needs_bash
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(GRAMMAR), max_size=12).map(" ".join))
def test_a_syntax_error_is_one_for_bash_too(text):
    if syntax_errors(text):
        checked = subprocess.run(["bash", "-n"], input=f"{text}\n".encode(), capture_output=True)
        assert checked.returncode or checked.stderr


SUMS = st.recursive(
    st.sampled_from(["0", "2", "7", "n", "$n", "m", "e", "010"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from([*"+-*/%<&", "**", "+-"]), inner).map("".join) | inner.map("({})".format)
    ),
    max_leaves=5,
)


@needs_bash
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(SUMS)
def test_a_sum_that_is_called_known_is_right(bash, code):
    text = f"n=3; m=-5; e=; show $(({code}))"
    value = last_word(text).value
    assert value is None or [[value]] == bash(text)


@pytest.mark.parametrize(
    ("text", "kind", "line"),
    [
        ("x\nfor s in 1 2\n  run $s\ndone", "unexpected", 2),
        ("if true; then\n  run\n", "unclosed", 1),
        ("if [ a ]\n  run\nfi", "unexpected", 3),
        ("if true; then\n  # run\nfi", "unexpected", 3),
        ("run\ndone", "unexpected", 2),
        ('run\necho "a\nrun', "unclosed", 2),
        ("cd <folder>\nrun", "unexpected", 1),
        ("echo done (really)", "unexpected", 1),
        ("run &&", "unclosed", 1),
        ("if [[ -f x ]; then run; fi", "unclosed", 1),
        ("cat <<E\na\n E\nrun", "unclosed-document", 3),
        ("run\nn = 1", "blanks-in-assignment", 2),
        ("run\nbash <<E\nrun\ndone\nE", "unexpected", 4),
        ("run \\\n  --a\n  --b\n  --c", "missing-backslash", 2),
        ("run \\\n\n  --a", "empty-line-cuts-command", 1),
        ("run # why \\\n  --a", "comment-hides-backslash", 1),
        ('c="run \\\n --a \\ \n --b"\nrun\nbash -c "$c"', "blank-after-backslash", 2),
        ("run \\ \n  --a", "blank-after-backslash", 1),
        ("run \\ # why\n  --a", "comment-after-backslash", 1),
        ("run \\\n  # why\n  --a", "comment-cuts-command", 2),
        ("run \\\n  # --b \\\n  --a", "comment-cuts-command", 2),
    ],
)
def test_a_fault_is_found(text, kind, line):
    assert [(fault.kind, fault.line) for fault in trace_commands(text).mistakes] == [(kind, line)]


@pytest.mark.parametrize(
    "text",
    [
        "run \\\n  # --a\necho next",
        "# run \\ \n# --a\nrun",
        "echo 'a \\ \nb'",
        "cat <<E\nrun \\ \nfi\nE",
        "a=(x \\\n # why\n --b)",
        "case $a in a) x;& esac",
        "> log for x; {{",
        "id=`sbatch <<E\nrun\nE`\nif (true) then f; fi",
        "f() { :; }; if (true) then f; fi",
    ],
)
def test_valid_bash_has_no_fault(text):
    assert trace_commands(text).mistakes == []


@pytest.mark.parametrize(
    "text",
    [
        "show $OUTSIDE",
        "show $(cat n)",
        "n=1; if [ -f x ]; then n=2; fi; show $n",
        "n=1; grep -q a b && n=2; show $n",
        "n=1; work && n=2; show $n",
        "n=0; while read line; do show $n; n=$((n+1)); done",
        "a=0; b=0; for f in *; do show $a; a=$b; b=1; done",
        "n=0; for i in {1..100}; do n=$((n+1)); done; show $n",
        "for i in 1 2; do [ -f x ] && break; done; show $i",
        "n=1; f() { [ -f x ] && return; n=2; }; f; show $n",
        "n=1; bash -c 'show $n'",
        "export n=1; srun --export=NONE bash -c 'show $n'",
        "export n=1; ssh host 'show $n'",
        "n=1; read n; show $n",
        "n=1; eval $(cat settings); show $n",
        "show $(nproc)",
        "show $((1/0))",
        "show $((2**3))",
        "show $((010))",
        "show $((9000000000*9000000000))",
        "n=1; show $((n++))",
        "n=1; : $((++n)); show $n",
        "n=1; ((n*=2)); show $n",
        "n=1; let n=2; show $n",
        "declare -i n=1+1; show $n",
        "n=1; printf -v n 2; show $n",
        "show $(expr 1 + 1)",
        "n=1; [ a = a ] && n=2; show $n",
        "n=1; case a in a) n=2;; esac; show $n",
        "n=1; case $1 in a) n=2;& b) show $n;; esac",
        "for i in 1 2; do show $i; done",
        "show $(srun hostname)",
        "a=(*); show ${#a[@]}",
        "srun --gpus-per-task=1 bash -c 'show $(nvidia-smi -L | wc -l)'",
    ],
)
def test_what_cannot_be_known_is_not_guessed(text):
    assert last_word(text).value is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("show $(nvidia-smi -L | wc -l)", "4"),
        ("show $(scontrol show hostnames $SLURM_JOB_NODELIST | wc -l)", "2"),
        ("show ${SLURM_ARRAY_TASK_ID:-0}", "0"),
        ("n=1; if [ -f x ]; then n=2; exit; fi; show $n", "1"),
        ("srun -n 1 bash -c 'show $SLURM_NTASKS'", "1"),
        ("export APPTAINERENV_n=1; apptainer exec -e x.sif sh -c 'show $n'", "1"),
    ],
)
def test_the_job_fills_in_values(text, value):
    assert last_word(text).value == value


def test_a_default_is_kept_apart_from_a_value():
    word = last_word("n=${GPUS:-4}; show --n=$((n * SLURM_NNODES))")
    assert (word.value, word.by_default) == (None, "--n=8")


@pytest.mark.parametrize(
    ("text", "under"),
    [
        ("srun show $SLURM_NODEID", ""),
        ('r=$((SLURM_NODEID + 0)); c="show --rank=$r"; srun bash -c "$c"', ""),
        ("srun bash <<E\nshow $SLURM_NODEID\nE", ""),
        ('c="show \\$SLURM_NODEID"; srun bash -c "$c"', "srun"),
    ],
)
def test_a_word_tells_which_shell_expanded_the_rank(text, under):
    assert last_word(text).came_from("SLURM_NODEID") == [VariableUse("SLURM_NODEID", under, 1)]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("show $(hostname)", "first-host"),
        ("show $(scontrol show hostnames | head -n1):29500", "first-host"),
        ("n=($(scontrol show hostnames)); show $(srun -N1 -n1 -w ${n[0]} hostname --ip-address)", "first-host"),
        ("n=($(scontrol show hostnames)); show ${n[1]}", "other-host"),
        ("srun bash -c 'show $(hostname)'", "own-host"),
    ],
)
def test_hosts_are_told_apart(text, kind):
    assert [unknown.kind for unknown in last_word(text).unknowns] == [kind]


@pytest.mark.parametrize(
    ("start", "names"),
    [
        ("srun -lN2 --mem 4G --exclusive env A=1 timeout -s INT 1h", ["srun", "env", "timeout"]),
        ("mpirun -np 2 --mca a b -x A conda run -n x", ["mpirun", "conda"]),
        ("apptainer exec --nv -B /a x.sif uv run --with y", ["apptainer", "uv"]),
        ("site_wrapper exec srun", ["site_wrapper", "srun"]),
        ("ssh -p 22 host nohup", ["ssh", "nohup"]),
    ],
)
def test_the_program_is_found_behind_its_starters(start, names):
    (command,) = shown(f"{start} show x")
    assert [starter.name for starter in command.starters] == names


def test_sruns_options_go_by_their_long_names():
    srun = shown("n=4; srun -n$n --nodes 2 -K1 --gres=gpu:1 show")[0].started_by("srun")
    options = {option.name: option.value.text for option in srun.options}
    assert options == {"ntasks": "4", "nodes": "2", "kill-on-bad-exit": "1", "gres": "gpu:1"}


def test_options_may_hide_in_an_unknown_variable():
    (command,) = trace_commands("srun $OPTIONS torchrun t.py").commands
    assert not command.started_by("srun").complete


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("show", set()),
        ("if [ -f x ]; then show; fi", {"conditional"}),
        ("[ -f x ] || exit; show", set()),
        ("if [ a = b ]; then show; fi", {"conditional", "may_be_off"}),
        ("if [[ -f x && $1 = b ]]; then show; fi", {"conditional"}),
        ("if [[ -f x && a = b ]]; then show; fi", {"conditional", "may_be_off"}),
        ("if false; then show; fi", {"conditional", "may_be_off"}),
        ("[ a = b ] || exit; show", {"conditional", "may_be_off"}),
        ("([ a = b ] || exit); show", set()),
        ("[ a = b ] && trap show EXIT", {"conditional", "may_be_off"}),
        ("for f in *; do show; done", {"conditional"}),
        ("for f in $(cat list); do show; done", {"conditional", "may_be_off"}),
        ("while read f; do show; done", {"conditional"}),
        ("while true; do show; done", set()),
        ("cd x && show", {"after_success"}),
        ("set -e; show || true", {"errexit", "tested"}),
        ("for i in 1; do show & done", {"background"}),
        ("a && show | tee log &", {"after_success", "piped", "background"}),
        ("x=$(show)", {"in_substitution"}),
        ("f() { show; }; trap f EXIT", {"conditional"}),
    ],
)
def test_a_command_knows_its_place(text, flags):
    names = "conditional may_be_off after_success errexit tested background piped in_substitution"
    (command,) = shown(text)
    assert {name for name in names.split() if getattr(command, name)} == flags


def test_the_environment_is_as_it_was_when_the_command_ran():
    (command,) = shown("export A=1; B=2; CUDA_VISIBLE_DEVICES=0; C=3 show; export A=4 B")
    found = {name: word.text for name in ("A", "B", "C", "CUDA_VISIBLE_DEVICES") if (word := command.exported(name))}
    assert found == {"A": "1", "C": "3", "CUDA_VISIBLE_DEVICES": "0"}


@pytest.mark.parametrize("moves", ["cd a/b; (cd /x); pushd /y; popd; cd ..", "cd a; cd /x; cd -", "cd; cd /work/a"])
def test_paths_follow_cd(moves):
    (command,) = shown(f"{moves}; show t.py > log")
    assert [command.path(word) for word in (command.words[1], *command.makes)] == ["/work/a/t.py", "/work/a/log"]


def test_written_and_submitted_scripts_are_kept_apart():
    body = trace_commands("n=1\ncat > a.sh <<E\nshow $n\nE\ncat <<'E' | sbatch\nshow $n\nE\nsbatch --wrap 'show 3'")
    scripts = [(script.line, script.text.text, script.path and script.path.text) for script in body.scripts]
    assert scripts == [(3, "show 1\n", "a.sh"), (6, "show $n\n", None)]
    assert "show" not in [command.name for command in body.commands]


def test_code_inside_keeps_its_lines():
    text = "bash <<E\n\nshow\nE\nsrun bash -c '\nx\nshow\n'\nf() {\n show\n}\nf"
    assert [command.line for command in shown(text)] == [3, 7, 10]


@pytest.mark.parametrize(
    "text",
    [
        "f() { f; f; }; f",
        "c='eval $c; eval $c'; eval $c",
        "( " * 3000 + "x" + " )" * 3000,
        "x " + "$(x " * 500 + ")" * 500,
        "env " * 3000 + "x",
        "f0() { x; }\n" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}\n" for n in range(18)) + "f18",
    ],
    ids=["recursion", "eval", "subshells", "substitutions", "wrappers", "doubling"],
)
def test_a_script_without_bounds_leaves_a_gap(text):
    assert trace_commands(text).gaps


def test_a_value_stops_growing():
    assert [unknown.kind for unknown in last_word("a=x\n" + "a=$a$a\n" * 60 + "show $a").unknowns] == ["limit"]


def test_a_long_script_is_followed_to_its_end():
    assert last_word("n=0\n" + "export n=$((n+1)) && x\n" * 3000 + "show $n").value == "3000"
