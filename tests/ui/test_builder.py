import shutil
from pathlib import Path

from gputui.host import presets
from gputui.model.errors import InputError
from gputui.ui.form.draft import Draft
from tests.cli.conftest import slurm  # noqa: F401
from tests.support import IDLE, TESTS, altered
from tests.ui.user import on_screen, screen


@on_screen
async def test_untouched_fields_follow_and_touched_ones_stay():
    async with screen() as user:
        assert "STARTS NOW" in user.text and "launches nothing" in user.text
        await user.press(*"/8", "tab", "2", "tab", "tab", *"1.5 GB", "tab", *"2h")
        assert (
            "=gpu --nodes=1 --ntasks=1 --gres=gpu:RTX2080:2 --cpus-per-task=8 --mem=1536M --time=02:00" in user.command
        )
        await user.click("RTX 2080 Ti")
        assert "--partition=win" in user.command and "--constraint=2080ti" in user.command and "1536M" in user.command


@on_screen
async def test_the_command_on_the_screen_is_whole():
    async with screen("-p", "gpu", "--gres=gpu:a100:2", "-c6", "--mem=33G", "-t", "90") as user:
        assert user.command == (
            "salloc --partition=gpu --nodes=1 --ntasks=1 --gres=gpu:a100:2 --cpus-per-task=6 --mem=33G --time=90 "
            "--job-name=interactive"
        )


@on_screen
async def test_one_key_applies_the_fix():
    async with screen("--gres=gpu:RTX2080:4", "--mem=410G") as user:
        assert "NEVER" in user.text and "✗ RAM  410G, has 400G" in user.text and "Use --mem=400G" in user.text
        await user.press("ctrl+f")
        assert "STARTS NOW" in user.text and "--mem=400G" in user.command


@on_screen
async def test_a_field_that_cannot_be_read_holds_everything_back():
    async with screen() as user:
        await user.press("tab", "tab", "tab", *"lots", "ctrl+o")
        assert "UNKNOWN" in user.text and "'lots' is not a size" in user.text and user.app.return_value is None
        await user.press(*["backspace"] * 4)
        assert (
            await user.printed() == "salloc --partition=win --nodes=1 --ntasks=1 --gres=gpu:1 --cpus-per-task=4 "
            "--mem=16G --time=00:30:00 --job-name=interactive"
        )


@on_screen
async def test_the_verdict_and_the_command_never_leave_the_new_tab():
    async with screen() as user:
        for size in ((80, 24), (160, 48), (60, 18)):
            await user.resize(*size)
            for key in ("f2", "f3", "escape"):
                await user.press(key)
                user.sees("STARTS NOW")
                assert user.command.startswith("sbatch gputui.sbatch" if key == "f3" else ("salloc", "sbatch"))


@on_screen
async def test_a_snapshot_launches_nothing_and_a_copy_is_not_claimed():
    async with screen() as user:
        await user.press("enter", "enter")
        assert "nothing is launched" in user.text and user.app.return_value is None
        await user.press("ctrl+y")
        assert user.app.clipboard == user.command and "may ignore it" in user.text


@on_screen
async def test_the_vram_field():
    async with screen() as user:
        await user.press("f2", *["tab"] * 6, *"60")
        assert "--gres=gpu:a100:1 --constraint=80gb" in user.command


@on_screen
async def test_a_pasted_line_opens():
    async with screen() as user:
        await user.paste("$ salloc -G a100:1 \\\n --mem-per-cpu=2G --mail-type=END")
        assert all(word in user.command for word in ("--gpus=a100:1", "--mem-per-cpu=2G", "--mail-type=END"))


@on_screen
async def test_saving_a_script_changes_only_what_was_edited():
    before = (TESTS / "batch_scripts/clean-short-flags.sbatch").read_text()
    shutil.copyfile(TESTS / "batch_scripts/clean-short-flags.sbatch", "job.sh")
    async with screen("job.sh") as user:
        assert user.command == "sbatch job.sh"
        await user.press("tab", "tab", "6")
        assert user.command == "sbatch --cpus-per-task=6 job.sh"
        await user.press("f6")
        assert (Path("job.sh").read_text(), user.command) == (before.replace("-c4", "-c6"), "sbatch job.sh")


@on_screen
async def test_a_script_is_previewed_and_never_overwrites_anothers_file():
    Path("a.sbatch").write_text("mine")
    async with screen(size=(100, 40)) as user:
        await user.press("f3", *"python a.py", "tab", "right", "right", "f6")
        user.sees("torchrun --nnodes", "Saved a-2.sbatch")
        assert user.command == "sbatch a-2.sbatch"
    assert Path("a.sbatch").read_text() == "mine"
    assert "a.py" in Path("a-2.sbatch").read_text()


@on_screen
async def test_it_reopens_on_the_last_request():
    async with screen() as user:
        fresh = user.command
        await user.press("p", "tab", "2")
        last = user.command
    async with screen() as user:
        assert user.command == last != fresh
        await user.press("ctrl+n")
        assert user.command == fresh


@on_screen
async def test_a_damaged_last_request_and_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "home").write_text("not a folder")
    async with screen() as user:
        assert "STARTS NOW" in user.text


@on_screen
async def test_markup_and_escape_codes_stay_text(tmp_path):
    nasty = altered(tmp_path, IDLE, nodes=("State=IDLE ", "State=DOWN Reason=[/x][b]\x1b[31m "))
    async with screen("-J", "[/scratch]\x1b[2J", "-C", "[a100|v100]", snapshot=nasty, size=(160, 30)) as user:
        await user.press("f2")
        assert all(words in user.text for words in ("[/x][b]?[31m", "[/scratch]?[2J", "[a100|v100]"))
        await user.press("f1")
        assert "\x1b" not in user.text


@on_screen
async def test_the_keys_can_be_clicked():
    async with screen() as user:
        await user.click("Notebook")
        assert user.command == "sbatch notebook.sbatch"
        await user.click("Cluster")
        user.sees("Partitions")
        await user.click("Help")
        user.sees("Keys on Cluster")


@on_screen
async def test_a_script_that_sbatch_refuses_is_never_until_it_is_mended_and_saved():
    script = Path("job.sh")
    script.write_bytes(b"#!/bin/bash\r\n#SBATCH -p gpu -G 1 --time=12h\r\ntrue\r\n")
    async with screen(script, snapshot=IDLE) as user:
        assert "NEVER" in user.text
        await user.press("ctrl+f", "ctrl+o")
        assert "STARTS NOW" in user.text and "save it first" in user.text and b"12h" in script.read_bytes()
        await user.press("f6")
        assert script.read_bytes() == b"#!/bin/bash\n#SBATCH -p gpu -G 1 --time=12:00:00\ntrue\n"
        assert not user.state.draft.build.needs_saving


@on_screen
async def test_a_pasted_script_opens_by_its_header():
    async with screen() as user:
        await user.paste("#!/bin/bash\r#SBATCH -p gpu\r#SBATCH -G t4:2\rsrun -n1 python t.py\r")
        assert "--gpus=t4:2" in user.command and "Opened its #SBATCH lines" in user.text


@on_screen
async def test_the_confirmation_names_the_scripts_errors_but_not_the_folder_that_is_made(replay):
    Path("job.sh").write_text("#!/bin/bash\n#SBATCH -p gpu -G 1 -e nowhere/err.log\ntorchrun --nproc_per_node=4 a.py\n")
    async with screen("job.sh", snapshot=None) as user:
        await user.press("enter")
        user.sees("· The log's folder is made first.", "! torchrun")
        assert "nowhere" not in user.text.partition("Submit this job?")[2].partition("Go ahead")[0]


@on_screen
async def test_a_fix_keeps_the_directive_that_its_repair_moved_up():
    Path("job.sh").write_text(
        "#!/bin/bash\n#SBATCH -p gpu -G a100:9 -t 12h\necho hi\n#SBATCH --cpus-per-task=8\ntrue\n"
    )
    async with screen("job.sh", snapshot=IDLE) as user:
        assert "changed" not in user.text
        await user.press("ctrl+f", "escape")
        user.sees("not saved")
        await user.press("f6")
    assert "#SBATCH --cpus-per-task=8\necho hi" in Path("job.sh").read_text()


@on_screen
async def test_browsing_the_cards_loses_nothing_of_a_script_and_saving_names_what_goes():
    Path("job.sh").write_text("#!/bin/bash\n#SBATCH -p gpu --gres=gpu:RTX2080:1 -x rtx02 -t 10\ntrue\n")
    async with screen("job.sh", snapshot=IDLE) as user:
        await user.press("up", "down")
        assert user.command == "sbatch job.sh"
        await user.press("up", "down", "home")
        assert user.command == "sbatch --gres=gpu:1 job.sh" and "STARTS NOW" in user.text
    Path("job.sh").write_text("#!/bin/bash\n#SBATCH -p gpu --gres=gpu:a100:1 -C 80gb -t 10\ntrue\n")
    async with screen("job.sh", snapshot=IDLE) as user:
        await user.press(*"/t4", "enter", "f6")
        user.sees("Saved job.sh, without --constraint")


@on_screen
async def test_another_preset_is_replaced_only_at_the_second_asking():
    async with screen("-c6", "--save-preset", "big"):
        first = presets.load_preset("big")
    async with screen("-c8") as user:
        await user.press("f6", *"big", "f6")
        assert presets.load_preset("big") == first and "F6 again replaces it" in user.text
        await user.press("f6")
    assert presets.load_preset("big").request.get("cpus-per-task") == "8"


@on_screen
async def test_a_launcher_that_does_not_suit_is_explained_and_can_be_passed():
    async with screen("-N2", "--gpus=5", "--", "python", "x.py") as user:
        await user.press("f3", "tab", "right")
        assert "‹ single ›" in user.text
        await user.press("left", "left")
        assert "‹ share ›" in user.text


@on_screen
async def test_no_key_closes_the_screen_when_every_edit_is_refused(monkeypatch):
    def refuse(*_, **__):
        raise InputError("that cannot be done")

    async with screen("--gres=gpu:99", "--script", "--", "true") as user:
        await user.press("f3")
        for name in ("rebuilt", "of", "with_script_saved"):
            monkeypatch.setattr(Draft, name, refuse)
        for key in ("tab", "right", "ctrl+f", "ctrl+n", "f6", "f7", "ctrl+o", "escape", "down", "ctrl+t"):
            await user.press(key)
        assert "that cannot be done" in user.text
        assert user.app.is_running


@on_screen
async def test_a_request_that_can_never_start_replaces_no_preset():
    async with screen("--gres=gpu:1", "--save-preset", "big"):
        good = Path(presets.preset_path("big")).read_bytes()
    async with screen("--gres=gpu:99", "--save-preset", "big") as user:
        assert "big was not saved" in user.text
        await user.press("f6", *"big", "f6")
        assert "big was not saved" in user.text
    assert Path(presets.preset_path("big")).read_bytes() == good


@on_screen
async def test_enter_in_a_burst_launches_what_the_keys_before_it_made(slurm, fake):  # noqa: F811
    slurm()
    fake("sbatch", 'printf "%s\\n" "$@" >argv; echo Submitted batch job 8')
    fake("sacct", "")
    async with screen("--sbatch", "--", "hostname", snapshot=None) as user:
        await user.press(*"/8", "tab", "2", "tab", "tab", *"20G", "enter", "enter")
        await user.press("escape")
        assert user.command == "sbatch gputui.sbatch" and Path("argv").read_text() == "gputui.sbatch\n"
    script = Path("gputui.sbatch").read_text().splitlines()
    assert {"#SBATCH --mem=20G", "#SBATCH --gres=gpu:RTX2080:2", "hostname"} < set(script)


@on_screen
async def test_a_forecast_moves_nothing_when_it_comes(monkeypatch):
    async def borders():
        async with screen("--demo", "--gres=gpu:a6000:1", "-t", "12:00:00", snapshot=None) as user:
            return [row[0] for row in user.text.splitlines()], user.row("WAITS")

    with_forecast, headline = await borders()
    monkeypatch.setattr("gputui.ui.actions.background.FORECAST_STEPS", ())
    assert await borders() == (with_forecast, "WAITS for an RTX A6000 with 48 GB · estimating…") and "about" in headline


@on_screen
async def test_what_is_here_is_offered(monkeypatch):
    Path("train.py").touch()
    Path(".venv/bin").mkdir(parents=True)
    for name in ("bin/activate", "pyvenv.cfg"):
        Path(".venv", name).touch()
    monkeypatch.setenv("LOADEDMODULES", "cuda/12.4:gcc/13")
    async with screen(size=(100, 40)) as user:
        await user.press("right", "right", "right", "down")
        user.sees("$ python train.py", "‹ .venv ›", "with your modules: cuda/12.4 gcc/13")
        await user.press("f3", *["tab"] * 4, "right")
        user.sees("module load cuda/12.4 gcc/13", ".venv/bin/activate")


@on_screen
async def test_a_script_that_cannot_be_written_does_not_start_now():
    async with screen("--launcher", "torchrun", "--", "accelerate", "launch", "train.py") as user:
        assert "STARTS NOW" not in user.text
        user.sees("accelerate")


@on_screen
async def test_a_program_is_pasted_whole_and_as_text():
    async with screen() as user:
        await user.press("right", "right", "right")
        await user.paste("python a.py \\\r  --lr 1\recho \x1b[2J\r")
        user.sees("$ python a.py --lr 1; echo ?[2J")


@on_screen
async def test_inside_tmux_a_long_command_and_a_notice_leave_the_card_and_its_fit_in_view():
    async with screen("--demo", "--gres=gpu:a6000:1", "-t", "12:00:00", snapshot=None, size=(80, 23)) as user:
        await user.press("ctrl+f")
        user.sees(
            "Applied:",
            "▸ A100",
            "Fit · amp02",
            "✓ GPUs 1 of 2 free",
            "4 to 8 per GPU",
            "--mem is not VRAM",
            "--job-name=interactive",
        )


@on_screen
async def test_a_look_at_the_script_leaves_the_shell_as_it_was():
    async with screen() as user:
        before = user.command
        await user.press("f3", "escape")
        assert user.command == before


@on_screen
async def test_a_sweep_asks_for_its_values():
    async with screen("--script", "--", "python", "x.py", "{lr}") as user:
        await user.press("right", *"lr=1..3")
        user.sees("for lr=1..3", "3 tasks")


@on_screen
async def test_no_gpu_is_a_count_like_any_other_and_choosing_a_card_asks_for_one_again():
    async with screen() as user:
        await user.press("tab", "0")
        user.sees("STARTS NOW", "▸ No GPU", "A shell on a compute node")
        assert "gpu" not in user.command and "per GPU" not in user.text
        await user.press("shift+tab", "down")
        assert "--gres=gpu:a100:1" in user.command


@on_screen
async def test_the_fix_by_several_runs_ticks_checkpoint_and_shows_what_the_program_needs():
    async with screen(
        "-p", "gpu", "--gres=gpu:a100:1", "-t", "5-0", "--script", "--", "python", "a.py", snapshot=IDLE
    ) as user:
        user.sees("NEVER", "3 runs of 2 days, resuming")
        await user.press("ctrl+f")
        user.sees("Applied: 3 runs of 2 days, resuming", "signal.signal(signal.SIGUSR1")
        await user.press("enter")
        options = user.state.draft.choices.script_options
        assert (options.checkpoint, options.runs, user.state.stage) == (True, 3, "editing")
        user.sees("STARTS NOW")
