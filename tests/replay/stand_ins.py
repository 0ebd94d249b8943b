"""Stand-ins for Slurm's commands. They replay real jobs on the lab's campus, and log what was run.

A scene is all that Slurm 22.05 said of one job at one moment, with the job's script and logs. `tests/lab/record_scenes`
makes them. The jobs seem to have run just now, in the test's folder, as the test's user.

| Job | Scenes |
| --- | --- |
| `train` | `held`, `running`, `done` |
| `big` | `running`, `failed` (out of GPU memory) |
| `hungry` | `failed` (out of RAM); it logs to train.log, reads $MODEL, and was given `--lr 0.1` |
| `long` | `running`, `requeued`, `cancelled` |
| `sweep`, `--array=0-9%2` | `running`, `without 7`, `without pending`, `ended` (task 0 failed, 1 is done) |
| `rival` | `running`, on two GPUs in `win` |
"""

import calendar
import json
import lzma
import re
import shlex
import sys
import time
from functools import cache
from pathlib import Path

from gputui.slurm import queries
from tests.replay.command import Stage, show
from tests.support import IDLE, RECORDED

SCENES = RECORDED / "scenes.json.xz"
SUBMITS = "sbatch(?!.* --(test-only|help))"
_COMMANDS = ("squeue", "sacct", "sacctmgr", "scontrol", "sshare", "sstat", "sbatch", "scancel", "srun")
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"


@cache
def _recorded():
    return json.loads(lzma.decompress(SCENES.read_bytes()))


def _seconds(stamp):
    return calendar.timegm(time.strptime(stamp, "%Y-%m-%dT%H:%M:%S")) - _recorded()["zone"]


def _first_scene(job):
    return next(scene for name, scene in _recorded()["scenes"].items() if name.split()[0] == job.split()[0])


def id_of(job, copy=0):
    return str(int(_first_scene(job)["job"]) + 100 * copy)


def notebook_is_ready(job):
    """Leaves the file that a notebook's script writes once its server answers. Gives the ssh line and the link."""
    lines = ("ssh -L 8029:mixed01:8029 ada@login", "http://localhost:8029/?token=abc123")
    posts(job, "address", *lines)
    return lines


def posts(job, name, *lines):
    """Leaves a file in the job's private folder."""
    folder = Path.home() / f".local/state/gputui/notebooks/lab-{job}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("".join(f"{line}\n" for line in lines))


class StandIns:
    def __init__(self, folder, fake):
        self._path, self._began, self._shifts = folder / "bin" / "stage.json", time.time(), {}
        state = {"snapshot": str(IDLE), "user": queries.user_name(), "newest": "70099", "scenes": {}, "faults": {}}
        self._path.write_text(json.dumps(state | {"steps": [], "calls": [], "unrecorded": []}))
        code = (
            f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import command; command.main(*sys.argv[1:])"
        )
        for name in _COMMANDS:
            fake(name, f'exec {shlex.join([sys.executable, "-ISc", code, str(self._path), name])} "$@"')

    def shows(self, *scenes, **how):
        """Each replaces its job's earlier scene. Returns the first one's id. `how` is as for `_scene`."""
        shown = [self._scene(name, **how) for name in scenes]
        with Stage(self._path) as state:
            show(state, shown)
        return shown[0]["job"]

    def after(self, command, *scenes, **how):
        """Shows them once a line matches this pattern from its start, before it is answered. Such steps go in turn."""
        with Stage(self._path) as state:
            shown = [self._scene(name, is_new=command == SUBMITS, **how) for name in scenes]
            state["steps"].append((command, shown))

    def drops(self, *job_ids):
        """As if they had ended over a day ago."""
        with Stage(self._path) as state:
            state["scenes"] = {job: scene for job, scene in state["scenes"].items() if job not in job_ids}

    def fails(self, command, complaint):
        """Lines that match end with status 1, until the complaint is set to None."""
        with Stage(self._path) as state:
            state["faults"][command] = complaint

    def cluster_is(self, snapshot):
        with Stage(self._path) as state:
            state["snapshot"] = str(snapshot)

    def calls(self, command=""):
        """Each with its `argv` and `folder`, and sbatch's with its `env`."""
        with Stage(self._path) as state:
            assert not state["unrecorded"], "run tests/lab/record_scenes for these columns"
            return [call for call in state["calls"] if re.match(command, " ".join(call["argv"]))]

    def ran(self, command=f"{SUBMITS}|scancel|srun(?!.* --job-name=gputui-meters)"):
        """By default, the lines that would have changed something."""
        return [shlex.join(call["argv"]) for call in self.calls(command)]

    def _scene(self, name, *, folder=".", copy=0, ago=100, forgotten=False, is_new=False):
        """A `copy` has ids of its own. `ago` dates its submission. Of a `forgotten` job only sacct knows."""
        scene, folder = _recorded()["scenes"][name], Path(folder).absolute()
        submitted = int(time.time() if is_new else self._began - ago)
        recorded = _seconds(_first_scene(name)["squeue"][scene["job"]][0]["submittime"])
        shift = self._shifts.setdefault(id_of(name, copy), submitted - recorded)
        text = json.dumps(scene | {"files": {name: file[0] for name, file in scene["files"].items()}})
        text = re.sub(_TIME, lambda found: time.strftime("%FT%T", time.localtime(_seconds(found[0]) + shift)), text)
        text = re.sub(r"(?<![\d.])700\d\d(?!\d)", lambda found: str(int(found[0]) + 100 * copy), text)
        moved = json.loads(
            text.replace("@FOLDER@", json.dumps(str(folder))[1:-1]).replace("labuser", queries.user_name())
        )
        files = zip(moved["files"].items(), scene["files"].values())
        moved["files"] = {str(folder / name): (text, written + shift) for (name, text), (_, written) in files}
        for path in [path for path in moved["files"] if path.endswith(".sh") and Path(path).exists()]:
            del moved["files"][path]  # a test's own edit stands
        folder.mkdir(exist_ok=True)
        return moved | {"forgotten": forgotten}
