import os
import shutil
import struct
from pathlib import Path

import pytest

from gputui.flow.load import load
from gputui.host import files
from gputui.model.errors import InputError
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form.draft import Draft
from tests.support import IDLE, TESTS, codes, complaints

HEADER = "#!/bin/bash\n#SBATCH -p cpu\n"
LATE = "#SBATCH --mem=4G\n"
BROKEN, MENDED = f"{HEADER}#SBATCH --time=2h\ntrue\n", f"{HEADER}#SBATCH --time=02:00:00\ntrue\n"
NO_SCRIPTS = {
    "config.json": '{\r\n "a": 1\r\n}\r\n',
    "data.csv": "\ufeffa,b\r\n1,2\r\n",
    "train.py": "import torch\n",
    "tool.py": "#!/usr/bin/env python3\r\nprint(1)\r\n",
    "header.py": "#SBATCH -p cpu\nimport torch\n",
    "maker": 'T = """\n#!/bin/bash\n#SBATCH -p cpu\n"""\n',
    "README.md": "# Use\n\n    #!/bin/bash\n    #SBATCH -p cpu\n",
    "env.sh": "export A=1\n",
    "Makefile": "# sbatch -p cpu job\nall:\n\ttrue\n",
}


@pytest.fixture
def fixed(gputui):
    def fix(text, name="job", encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))
        gputui("check", "--from", IDLE, "--fix", name)
        return Path(name).read_bytes().decode()

    return fix


@pytest.mark.parametrize("name", NO_SCRIPTS)
def test_what_is_no_batch_script_stays(fixed, name):
    assert fixed(NO_SCRIPTS[name], name) == NO_SCRIPTS[name]


def test_the_screen_neither_mends_nor_saves_a_program():
    Path("train.py").write_text("import torch\n")
    draft = Draft.of_script(load(ClusterSource(str(IDLE))), "train.py")
    with pytest.raises(InputError, match="no batch script"):
        draft.fixed(draft.build.assessment.fixes[0])
    draft = draft.typed("gpus", "1")
    with pytest.raises(InputError, match="no batch script"):
        draft.with_script_saved()
    assert Path("train.py").read_text() == "import torch\n"


@pytest.mark.parametrize("path", sorted((TESTS / "batch_scripts/leave-alone").glob("*.*")), ids=lambda path: path.name)
def test_working_files_stay_and_pass(gputui, path):
    shutil.copyfile(path, path.name)
    assert gputui("check", "--from", IDLE, "--fix", path.name).status == 0
    assert Path(path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "body",
    [
        f"echo 'a\n{LATE}' > b\ntrue",
        f'x="$HOME\n{LATE}$HOME"\ntrue',
        f'x="\n{LATE}"\ntrue',
        f"x=$'a\n{LATE}'\ntrue",
        f"cat <<'1 2'\n{LATE}1 2\ntrue",
        f"cat <<-E | sbatch\n{LATE}$x\n{LATE}\tE\ntrue",
        f'x=$(cat <<"E"\n{LATE}E\n)\ntrue',
    ],
)
def test_text_is_no_directive(gputui, fixed, body):
    assert fixed(HEADER + body) == HEADER + body
    assert complaints(gputui("check", "--json", "--from", IDLE, "job").json) == []


@pytest.mark.parametrize(
    "body",
    [
        f"if true; then\n{LATE}true\nfi\ntrue",
        f"true\n{LATE}",
        f"true\nexit\n{LATE}true",
        f"echo a \\\n{LATE}true",
        f"true\n{LATE}#SBATCH --mem=8G\ntrue",
        f"#SBATCH --mem-per-cpu=1G\ntrue\n{LATE}true",
        f"cat <<E\n  E\n{LATE}E\ntrue",
        f"cat <<A <<B\nA\n{LATE}B\ntrue",
        "#!SBATCH --exclusive\ntrue",
        " #SBATCH --exclusive\ntrue",
        "#sbatch --array=1-9 job\ntrue",
        "#sbatch --array=1-9 \\\n#  job\ntrue",
        "cat <<E\na\r\nE\n",
    ],
)
def test_a_doubtful_line_is_a_finding_alone(gputui, fixed, body):
    assert fixed(HEADER + body) == HEADER + body
    found = codes(gputui("check", "--json", "--from", IDLE, "job").json)
    assert found & {"late-directive", "inert-directive", "dos-line-ends"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{HEADER}x=$((1<<n))\n{LATE}true\n", f"{HEADER}{LATE}x=$((1<<n))\ntrue\n"),
        (f"{HEADER}cat <<E\na\nE\n{LATE}true\n", f"{HEADER}{LATE}cat <<E\na\nE\ntrue\n"),
        (f"{HEADER}#sbatch --mem=4G\ntrue\n", f"{HEADER}{LATE}true\n"),
        (f"  #!/bin/bash\n  #SBATCH -p cpu\n  {LATE}  true\n", f"{HEADER}{LATE}  true\n"),
        (f"{LATE}cat <<E\n#!/bin/sh\nE\n", f"#!/bin/bash\n{LATE}cat <<E\n#!/bin/sh\nE\n"),
        (f"\ufeff{LATE}true\n".replace("\n", "\r\n"), f"#!/bin/bash\n{LATE}true\n"),
        (BROKEN.replace("\n", "\r"), MENDED),
    ],
)
def test_a_slip_is_repaired(fixed, before, after):
    assert fixed(before) == after


def test_a_script_in_utf_16_is_repaired(fixed):
    assert fixed(BROKEN, encoding="utf-16") == MENDED


def test_a_python_file_with_a_header_is_a_batch_script(fixed):
    text = '#!/usr/bin/env python3\n#SBATCH -p cpu --time={}\nT = """\n#SBATCH --mem=4G\n"""\n'
    assert fixed(text.format("2h"), "job.py") == text.format("02:00:00")


def test_a_repair_reaches_every_hard_link(fixed):
    Path("job").touch()
    os.link("job", "other")
    fixed(BROKEN)
    assert Path("other").read_text() == MENDED
    assert sorted(os.listdir()) == ["bin", "job", "other"]


@pytest.mark.parametrize("write", [files.write_in_place, files.write_atomically])
def test_the_acl_and_the_attributes_stay(write):
    # The owner and user 1234 may read and write; the group and others may do nothing.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    attributes = {"system.posix_acl_access": acl, "user.note": b"kept"}
    Path("job").write_text(BROKEN)
    try:
        for name, value in attributes.items():
            os.setxattr("job", name, value)
    except OSError:
        pytest.skip("this file system has no ACLs or extended attributes")
    write("job", b"new")
    assert {name: os.getxattr("job", name) for name in attributes} == attributes


@pytest.mark.parametrize("failing", [{1}, {2}, {2, 3}], ids=["the copy", "the file", "putting it back"])
def test_a_failed_write_loses_nothing(gputui, monkeypatch, failing):
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) in failing:
            os.ftruncate(descriptor, 5)
            raise OSError(122, "Disk quota exceeded")

    Path("job").write_text(BROKEN)
    monkeypatch.setattr("os.fsync", fsync)
    ran = gputui("check", "--from", IDLE, "--fix", "job")
    (kept,) = [path.name for path in Path().glob("job*") if path.read_text() == BROKEN]
    assert ran.status == 2
    assert kept in ran.err
    assert (kept == "job") == (3 not in failing)


def test_a_variable_excuses_only_its_own_value(gputui):
    answer = gputui("check", "--json", "--demo", "sbatch --mem=1.5G --mem=$M --time=$T --time=5").json
    invalid = [finding["message"] for finding in answer["findings"] if finding["code"] == "invalid-value"]
    assert [message[:12] for message in invalid] == ["--mem: '1.5G"]
