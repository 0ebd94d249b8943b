"""From the user's choices to what would be run."""

from pathlib import Path

import pytest

from gputui.flow.build import build_request, choices_from
from gputui.flow.inputs import line_input, login_node_for, script_input
from gputui.flow.load import load
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.source import CommandLine, read_line
from tests.support import IDLE


@pytest.fixture
def reading():
    return load(ClusterSource(str(IDLE)))


def built(reading, choices, opened=None, **how):
    return build_request(reading, login_node_for(reading), choices, opened, **how)


def opened(reading, path, changes=None, tool="sbatch", keep=False, **how):
    given = script_input(path.name, CommandLine("sbatch", [path.name]))
    request = choices_from(given.read_for(reading)).request.edited(changes or {})
    return built(
        reading, UserChoices(Request(request.options, request.program, tool), as_written=True, keep=keep), given, **how
    )


def codes_of(build):
    return {finding.code for finding in build.assessment.findings}


def test_a_pasted_line_loses_what_the_builder_writes_itself(reading):
    def choices(line):
        return choices_from(line_input(read_line(line)).read_for(reading))

    assert choices("srun --pty -G1 bash") == UserChoices(Request({"gpus": "1"}, ("bash",), "srun"))
    assert choices("sbatch --wrap 'export PYTHONUNBUFFERED=1; ls -l'") == UserChoices(Request({}, ("ls", "-l")))


@pytest.mark.parametrize(
    ("tool", "program", "keep", "keeps"),
    [("salloc", (), True, True), ("srun", (), True, True), ("salloc", (), False, False),
     ("sbatch", (), True, False), ("salloc", ("ls",), True, False)],
)  # fmt: skip
def test_only_a_shell_is_kept_and_named_so(reading, tool, program, keep, keeps):
    build = built(reading, UserChoices(Request({"job-name": "gputui-keep"}, program, tool), keep=keep))
    argv = build.assessment.argv
    assert (build.keeps, "--no-shell" in argv, "--job-name=gputui-keep" in argv) == (keeps,) * 3
    assert argv[0] == ("salloc" if keeps else tool) and not build.needs_saving


def test_an_opened_script_gives_a_shell_its_options_and_is_not_run(reading, script, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/zsh")
    build = opened(reading, script("-G1"), {"time": None}, "srun")
    assert "--gpus=1" in build.assessment.argv and build.assessment.argv[-1] == "/bin/zsh" and not build.needs_saving
    assert opened(reading, script("-G1"), tool="salloc", keep=True).keeps


def test_a_site_may_want_srun_for_a_shell(monkeypatch):
    Path("site.toml").write_text('version = 1\ninteractive_command = "srun"')
    monkeypatch.setattr("gputui.host.site_file.SYSTEM_FILE", "site.toml")
    reading = load(ClusterSource(str(IDLE)))
    tools = [built(reading, UserChoices(Request({}, tool=tool))).request.tool for tool in ("salloc", "sbatch")]
    assert tools == ["srun", "sbatch"]


def test_a_named_cluster_goes_into_the_command():
    reading = load(ClusterSource(str(IDLE), cluster="lab"))
    assert "--clusters=lab" in built(reading, UserChoices(Request({}, tool="salloc"))).assessment.argv


def test_the_line_for_a_script_has_only_what_differs_from_its_directives(reading, script):
    path = script("-G1 --mem-per-cpu=1G --cpus-per-gpu=2", "CUDA_VISIBLE_DEVICES=3 python train.py")
    build = built(reading, UserChoices(Request({"time": "5", "mem": "9G", "partition": ""}, (path.name,))))
    assert {"partition": "gpu", "time": "5", "mem-per-cpu": "1G"}.items() <= build.request.options.items()
    assert "mem" not in build.request and not build.needs_saving
    assert "--time=5" in build.assessment.argv and build.assessment.argv[-1] == path.name
    assert not [word for word in build.assessment.argv if word.startswith(("--partition", "--gpus", "--mem"))]
    assert "CUDA_VISIBLE_DEVICES=3" in build.assessment.source.commands


def test_a_script_counts_as_one_only_for_sbatch_itself(reading, script):
    name = script("-J theirs").name
    for choices in (
        UserChoices(Request({}, (name,), "salloc")),
        UserChoices(Request({}, (name,)), script_options=ScriptOptions()),
    ):
        assert built(reading, choices).request.get("job-name") != "theirs"


@pytest.mark.parametrize(
    ("header", "changes", "unsaved", "needs_saving"),
    [("", {"time": "5"}, False, False), ("", {"time": None}, False, True), ("", {}, True, True),
     ("--gress=gpu:1", {}, False, True)],
)  # fmt: skip
def test_an_opened_script_is_saved_only_if_the_line_cannot_do(reading, script, header, changes, unsaved, needs_saving):
    build = opened(reading, script(header), changes, unsaved=unsaved)
    assert (build.needs_saving, build.script_name) == (needs_saving, "job.sbatch")
    assert build.assessment.source.commands == ""


def test_no_option_on_the_line_makes_up_for_a_directive_that_sbatch_refuses(reading, script):
    path = script(base="-p gpu --mem=lots --mem=1G")
    assert built(reading, UserChoices(Request({"mem": "2G"}, (path.name,)))).assessment.verdict.outcome == "never"
    edited = opened(reading, path, {"mem": None})
    assert edited.assessment.verdict.outcome == "starts" and b"lots" not in edited.script and edited.needs_saving


def test_the_environment_is_adopted_but_not_into_the_users_own_script(reading, script, monkeypatch):
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    assert built(reading, UserChoices(Request({}))).request.get("export") == "NONE"
    assert "export" not in built(reading, UserChoices(Request({}), as_written=True)).request


def test_a_directive_that_the_environment_beats_is_repeated_on_the_line(reading, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "9")
    build = built(reading, UserChoices(Request({"time": "5"}, ("ls",)), script_options=ScriptOptions()))
    assert build.assessment.argv == ("sbatch", "--time=5", "gputui.sbatch") and "overridden-option" in codes_of(build)
    assert build.needs_saving


@pytest.mark.parametrize(("name", "path"), [("a b/c_1.x", "a-b-c_1.x.sbatch"), ("../", "job.sbatch")])
def test_a_generated_script_is_named_after_its_job(reading, name, path):
    choices = UserChoices(Request({"job-name": name}, ("ls",)), script_options=ScriptOptions())
    assert built(reading, choices).script_name == path
    Path(path).touch()
    assert built(reading, choices).script_name == path.replace(".sbatch", "-2.sbatch")
    assert built(reading, choices, only_printed=True).script_name == path


def test_a_script_that_cannot_be_written_says_why_once_it_has_a_program(reading):
    Path("gputui.sbatch").touch()
    builds = [
        built(reading, UserChoices(Request({}, program), script_options=ScriptOptions()))
        for program in ((), ("-x",), ("ls",))
    ]
    assert [build.script_fault for build in builds] == ["", "'-x' is no program's name", ""]
    assert builds[0].script_name == "gputui.sbatch" and builds[0].findings() == builds[0].assessment.findings


def test_a_fix_keeps_the_vram_that_was_asked_for(reading):
    choices = UserChoices(Request({"gres": "gpu:a100:1", "cpus-per-task": "90"}, tool="salloc"), vram=60 * 1024)
    suits = built(reading, choices).assessment.suits
    assert {
        min(kind.identity.sizes) for kind in reading.cluster.topology.kinds if kind.identity.sizes and suits(kind)
    } == {80}


def test_a_node_file_is_judged_by_its_nodes_and_printed_by_its_path(reading):
    Path("nodes").write_text("wina\n")
    build = built(reading, UserChoices(Request({"nodelist": "./nodes"}, tool="salloc")))
    assert "--nodelist=./nodes" in build.assessment.argv
    assert reading.cluster.topology.names(build.verdict.capable) == ["wina"]
