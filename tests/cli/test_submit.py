"""`gputui submit`, `--editor` and `--port`, and the site's rules on them. Real jobs are in tests/live."""

import json
from pathlib import Path

import pytest

from gputui.lint.servers import server_findings
from tests.replay.stand_ins import SUBMITS, id_of, posts
from tests.support import BUSY, IDLE
from tests.ui.user import on_screen, screen


@pytest.fixture
def site(monkeypatch):
    def write(rules):
        Path("site.toml").write_text(f"version = 1\n{rules}\n")
        monkeypatch.setenv("GPUTUI_SITE", "site.toml")

    return write


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("", "submit needs a batch script, or a program"),
        ("--editor -- true", "--editor takes no program"),
        ("--editor --jupyter", "--editor does not go with --jupyter"),
        ("--port 8000 --sweep a=1 -- echo {a}", "--port does not go with --sweep"),
        ("--port 80 -- true", "--port: a user's server has a port from 1024 to 65535"),
        ("--port 8000 job.sbatch", "--port writes a script of its own"),
        ("--keep", "--keep does not go with `gputui submit`"),
        ("trian.py", "there is no file trian.py"),
        ("--editor --array=1-3", "--editor does not go with --array"),
        ("--wait -- true", "`gputui watch JOBID` waits"),
        ("--test-only job.sbatch", "submit does not take --test-only"),
    ],
)
def test_wrong_usage_submits_and_writes_nothing(gputui, replay, script, words, told):
    script()
    ran = gputui("submit", *words.split())
    assert (ran.status, ran.out, replay.calls(SUBMITS)) == (2, "", [])
    assert told in ran.err and [path.name for path in Path().glob("*.sbatch")] == ["job.sbatch"]


@pytest.mark.parametrize(
    ("complaint", "status", "told"),
    [
        ("Batch job submission failed: Invalid wckey specification", 1, "Slurm refused it"),
        ("Batch job submission failed: Unable to contact slurm controller", 3, "nothing was submitted"),
        ("Batch job submission failed: Socket timed out on send/recv operation", 3, "The job may exist"),
    ],
)
def test_what_sbatch_says_gives_the_status(gputui, replay, fake, complaint, status, told):
    fake("sbatch", f"echo tried >>calls; echo 'sbatch: error: {complaint}' >&2; exit 1")
    ran = gputui("submit", "--json", "--", "true")
    assert (ran.status, Path("calls").read_text()) == (status, "tried\n") and told in ran.err
    assert (ran.json["verdict"], ran.json["job_id"]) == ("never", None) if status == 1 else ran.out == ""


def test_a_job_after_one_that_has_ended_goes_where_there_is_room(gputui):
    alone, after = (
        gputui("build", "--json", "--from", BUSY, "--sbatch", *more).json for more in ([], ["-dafterok:99999"])
    )
    assert (alone["verdict"], after["verdict"]) == ("starts", "unknown")
    assert after["options"] == [*alone["options"], "--dependency=afterok:99999"]


@pytest.mark.parametrize("words", [["sumbit"], ["sumbit", "--json", "--", "true"]])
def test_an_unknown_command_says_so(gputui, words):
    assert gputui(*words) == (
        2,
        "",
        "gputui: unknown command sumbit, and no file has that name; did you mean `gputui submit`?\n",
    )


@pytest.mark.parametrize(
    ("line", "codes"),
    [
        ("vllm serve m", ["open-server"]),
        ("vllm serve m --host 127.0.0.1 --port=8000", []),
        ("vllm serve m --api-key k", []),
        ("python -m http.server 8000 -b localhost", []),
        ("tensorboard --logdir runs --bind_all --port 6006", ["open-server", "other-port"]),
        ("env OLLAMA_HOST=0.0.0.0:8000 ollama serve", ["open-server"]),
        ("python app.py --author ada --host 0.0.0.0", ["open-server"]),
        ("python app.py --net 10.0.0.0", []),
        ("ollama serve", []),
    ],
)
def test_a_servers_command_is_warned_of(line, codes):
    assert [finding.code for finding in server_findings(line.split(), 8000)] == codes


@pytest.mark.parametrize(
    ("rules", "reach", "tunnel", "warning"),
    [
        ("", "loopback", '-N -o "ProxyCommand=ssh ada@login ', "ssh-copy-id ada@login"),
        ('disabled = ["connect"]', "loopback", "-J ada@login ada@", ""),
        ("", "open", "ada@login", "Anyone on the cluster"),
        ("", "guarded", "ada@login", ""),
    ],
)
def test_the_line_suits_where_the_server_listens(gputui, replay, site, rules, reach, tunnel, warning):
    site(rules)
    replay.shows("train running")
    posts(id_of("train"), "address", "ssh -L 8000:there:8000 ada@login", "http://localhost:8000/", reach)
    row = gputui("jobs", "--json").json
    assert row["tunnel"].startswith(f"ssh -L 8000:there:8000 {tunnel}")
    assert warning in row["warning"] if warning else row["warning"] is None


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("keep", "--keep"),
        ("notebook", "--jupyter"),
        ("editor", "--editor"),
        ("connect", "--editor"),
        ("checkpoint", "--checkpoint -- true"),
    ],
)
def test_what_is_disabled_comes_by_no_flag_preset_or_earlier_script(gputui, replay, site, feature, words):
    Path("earlier.sbatch").write_text(gputui("build", "--save-preset", "mine", *words.split()).out)
    site(f'disabled = ["{feature}"]')
    for ran in (gputui("build", *words.split()), gputui("build", "--preset", "mine")):
        assert ran[:2] == (2, "") and f"switched off here (the site's rule: disabled = ['{feature}'])" in ran.err
    if feature != "keep":
        assert (gputui("submit", "earlier.sbatch").status, replay.calls(SUBMITS)) == (1, [])


@pytest.mark.parametrize("words", ["", "--keep", "--jupyter", "--editor"])
def test_the_time_of_a_session_is_bound(gputui, site, words):
    site('max_interactive_time = "1:00:00"\ndefault_time = "2:00:00"')
    build = ("build", "--from", IDLE, *words.split())
    assert "--time=01:00:00" in gputui(*build, "--json").json["options"]
    assert "--time=01:00:00" in gputui(*build, "--json", "--time=0").json["fixes"][0]["options"]
    ran = gputui(*build, "--time=61")
    assert ran[:2] == (1, "") and ran.err.count("Use --time=01:00:00 (the site's rule: max_interactive_time)") == 1


def test_the_bound_holds_for_a_saved_script_and_not_for_a_program(gputui, replay, site):
    site('max_interactive_time = "1:00:00"')
    Path("editor.sbatch").write_text(gputui("build", "--editor").out + "# gputui: disable=site-rule\n")
    ran = gputui("submit", "--json", "--time=2:00:00", "editor.sbatch")
    assert (ran.status, replay.calls(SUBMITS)) == (1, []) and ran.json["summary"].startswith("Not submitted: a shell")
    ran = gputui("submit", "--json", "--time=2:00:00", "--", "true")
    assert ran.status == 0 and json.loads(ran.out)["job_id"]


@on_screen
async def test_the_screen_offers_nothing_that_is_disabled(site):
    site('disabled = ["keep", "notebook", "connect", "checkpoint"]')
    async with screen(size=(100, 40)) as user:
        user.sees("● Shell ○ Program ○ Sweep")
        assert "Keep" not in user.text
        await user.press("right", "f3")
        user.sees("Monitor")
        assert "Checkpoint" not in user.text and "Jupyter" not in user.text


@on_screen
async def test_enter_launches_no_editor_job_over_the_bound(replay, site):
    site('max_interactive_time = "1:00:00"')
    async with screen("--editor", "--time=2:00:00", snapshot=None) as user:
        await user.press("enter", "enter")
        user.sees("may have 1 h here")
        await user.press("ctrl+f")
        assert user.state.draft.build.request.get("time") == "01:00:00"
    assert replay.calls(SUBMITS) == []


@pytest.mark.parametrize("words", [[], ["--editor"]])
@on_screen
async def test_nothing_over_the_bound_is_copied_or_printed(site, words):
    site('max_interactive_time = "1:00:00"')
    async with screen(*words, "--time=2:00:00") as user:
        await user.press("ctrl+y", "ctrl+o")
        user.sees("A shell, notebook or editor may have 1 h here")
        assert (user.app.clipboard, user.app.return_value, list(Path().glob("*.sbatch"))) == ("", None, [])
