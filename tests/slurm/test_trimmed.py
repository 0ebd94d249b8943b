import re

import pytest

from gputui.slurm.nodes import read_nodes

RECORD = """NodeName=n CoresPerSocket=8
   CPUAlloc=4 CPUEfctv=32 CPUTot=32
   AvailableFeatures=a100,80gb
   Gres=gpu:a100:4
   RealMemory=512000 AllocMem=16384 Sockets=2
   State=MIXED ThreadsPerCore=2
   CfgTRES=cpu=32,mem=500G,billing=32,gres/gpu=4,gres/gpu:a100=4
   AllocTRES=cpu=4,mem=16G,gres/gpu=1,gres/gpu:a100=1
"""


def without(keys):
    return re.sub(rf"\b({'|'.join(keys.split())})=\S*", "", RECORD)


def node(text):
    (only,) = read_nodes(text, [])
    return only


@pytest.mark.parametrize(
    "keys",
    [
        *("CPUTot", "CPUTot CPUEfctv", "CPUAlloc AllocMem", "RealMemory", "Sockets", "Gres"),
        "CPUTot CPUEfctv CPUAlloc RealMemory AllocMem Sockets Gres",
    ],
)
def test_what_is_trimmed_follows_from_the_rest(keys):
    assert node(without(keys)) == node(RECORD)


@pytest.mark.parametrize("features", ['"a100,80gb"', "'a100,80gb'", '"a100, 80gb"', '"a100","80gb"', '"a100,80gb'])
def test_quotes_are_no_part_of_a_feature(features):
    assert node(RECORD.replace("a100,80gb", features)).features == ("a100", "80gb")


def test_quotes_are_no_part_of_a_gres():
    assert node(RECORD.replace("gpu:a100:4", '"gpu:a100:4"')) == node(RECORD)


def test_a_list_that_is_cut_short_gives_what_it_has():
    assert node(without("CPUTot CPUEfctv").replace("billing=32", "...")) == node(RECORD)


def test_the_cpus_that_the_system_keeps_come_off_once():
    assert node(without("CPUTot CPUEfctv") + " CoreSpecCount=2").hardware.cpus == 32


@pytest.mark.parametrize("keys", ["AllocTRES", "State", "CPUAlloc AllocTRES"])
def test_use_that_was_trimmed_is_unknown(keys):
    assert node(without(keys)).free_gres == (None,)


def test_a_missing_state_is_told():
    problems = []
    read_nodes(without("State"), problems)
    assert [str(problem.message) for problem in problems] == [
        "NodeName=n has no State, so what is free there is unknown"
    ]
