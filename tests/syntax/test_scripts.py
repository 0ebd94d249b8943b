import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.model.errors import InputError
from gputui.syntax.options import Dialect, OptionSpec, plugin_options
from gputui.syntax.script import read_script, spell_directive, with_options
from gputui.syntax.source import CommandLine, read_line, read_source

SITE = Dialect((22, 5), (OptionSpec("container-image", "="),))


def source(text, environment=None, typed=(), dialect=SITE):
    script = read_script(f"#!/bin/sh\n{text}\n".encode(), "job", dialect)
    return read_source("job", CommandLine("sbatch", list(typed)), script, environment or {}, dialect)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("#SBATCH -c4 -N 1 --job-n 'a b' # --mem=1G", {"cpus-per-task": "4", "nodes": "1", "job-name": "a b"}),
        ("#SBATCH --tasks-per-node=2 -HO", {"ntasks-per-node": "2", "hold": "", "overcommit": ""}),
        ('#SBATCH --comment="a#b" -J c#d', {"comment": "a#b", "job-name": "c"}),
        ("#SBATCH --mem=1G\n\n  # note\n#SBATCH --mem=2G\ntrue\n#SBATCH --mem=3G", {"mem": "2G"}),
        (" #SBATCH -c 2\n##SBATCH -c 3", {}),
        ("#SBATCH --mail-type=END\n#SBATCH --mail-type=FAIL", {"mail-type": "END,FAIL"}),
        ("#SBATCH --container-image x.sqsh", {"container-image": "x.sqsh"}),
        ("#SBATCH -J a–b  # it’s “fine”", {"job-name": "a–b"}),
    ],
)
def test_headers_are_read_as_sbatch_reads_them(text, options):
    read = source(text)
    assert (read.request.options, read.findings) == (options, ())


@pytest.mark.parametrize(
    ("text", "code", "meant"),
    [
        ("—mem=4G", "typographic-character", {"mem": "4G"}),
        ("–p gpu", "typographic-character", {"partition": "gpu"}),
        ("--mem=4G\xa0-c 2", "typographic-character", {"mem": "4G", "cpus-per-task": "2"}),
        ("-J “a b”", "typographic-character", {"job-name": "a b"}),
        ("--time=12h", "invalid-value", {"time": "12:00:00"}),
        ("--mem = 4G", "invalid-value", {"mem": "4G"}),
        ("--mem=4 GB", "invalid-value", {"mem": "4G"}),
        ("-p=gpu", "invalid-value", {"partition": "gpu"}),
        ("--gres=gpu:3g.40gb", "invalid-value", {"gres": "gpu:3g.40gb:1"}),
        ("-mem=4G", "single-dash", {"mem": "4G"}),
        ("--partiton=gpu", "unknown-option", {"partition": "gpu"}),
        ("--cpus_per_task=2", "unknown-option", {"cpus-per-task": "2"}),
        ("--gpu=1", "ambiguous-option", {"gpus": "1"}),
        ("-c 2 -J 'a", "unclosed-quote", {"cpus-per-task": "2"}),
    ],
)
def test_what_sbatch_refuses_is_named_and_still_read(text, code, meant):
    read = source(f"#SBATCH {text}")
    assert (read.findings[0].code, read.findings[0].line, read.findings[0].refused) == (code, 2, True)
    assert read.request.options == meant


def test_without_an_sbatch_to_ask_an_unknown_option_is_kept_and_not_repaired():
    read = source("#SBATCH --partiton=gpu", dialect=Dialect())
    assert [(finding.severity, finding.repair) for finding in read.findings] == [("warning", ())]
    assert read.request.options == {"partiton": "gpu"}


def test_plugins_options_come_from_the_help():
    text = "  -A, --account=name  charge\n      --container-image=PATH\n      --container-writable  x\n"
    assert plugin_options(text, (22, 5)) == (OptionSpec("container-image", "="), OptionSpec("container-writable", ""))


def test_the_command_line_beats_the_environment_which_beats_the_script():
    environment = {"SBATCH_TIMELIMIT": "20", "SBATCH_PARTITION": "b", "SBATCH_MEM_PER_CPU": "1G"}
    read = source("#SBATCH -t 10 -p a --mem=4G", environment, ["-p", "c"])
    assert read.request.options == {"time": "20", "partition": "c", "mem": "4G"}
    assert [(finding.code, finding.line) for finding in read.findings] == [("overridden-option", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "$ salloc -p gpu -C 'a|b' --mem=4G",
        "[me@login1 ~]$ salloc -p gpu \\\n>   -C 'a|b' \\\r\n  --mem=4G  # test",
        "(base) me@login:~/srun$ /usr/bin/salloc -p gpu \\ -C a|b –mem=4G 2>&1 | tee log",
        "`salloc -p gpu -C ‘a|b’ --mem=4G`",
    ],
)
def test_pasted_lines(text):
    assert read_line(text)[:2] == ("salloc", ["-p", "gpu", "-C", "a|b", "--mem=4G"])


def test_saving_changes_only_what_was_edited():
    before = b"#!/bin/sh\r\n# L\xe4uft\r\n#SBATCH -c4 --mem 1G # why\r\n#SBATCH -C old\r\n#SBATCH -t 5\r\nrun\r\n"
    after = b"#!/bin/sh\r\n# L\xe4uft\r\n#SBATCH -c8 --mem 1G # why\r\n#SBATCH -t 5\r\n#SBATCH --qos=q\r\nrun\r\n"
    script = read_script(before, "job", SITE)
    assert with_options(script, {}) == before
    assert with_options(script, {"cpus-per-task": "8", "constraint": None, "qos": "q"}) == after


@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=12))
def test_a_written_value_reads_back_or_is_refused(value):
    try:
        directive = spell_directive("job-name", value)
    except InputError:
        assert not value.isprintable()
    else:
        read = source(f"#SBATCH {directive}")
        assert (read.request.options, read.findings) == ({"job-name": value}, ())


PIECES = [
    "#SBATCH",
    " ",
    "\n",
    "\r",
    "-",
    "--",
    "mem",
    "gres",
    "J",
    "=",
    "1",
    "'",
    '"',
    "\\",
    "#",
    "–",
    "\xa0",
    "$",
    ":",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_header_is_read_without_a_fault(text):
    with contextlib.suppress(InputError):
        script = read_script(text.encode(), "job", SITE)
        assert all(1 <= (finding.line or 1) <= len(script.lines) for finding in script.findings)
        read_line(text)
