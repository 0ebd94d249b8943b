import csv
import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from gputui.slurm.nodes import read_nodes
from gputui.slurm.policy import read_config, read_partitions, read_reservations
from tests.support import BUSY, CORPUS, DEMO, TESTS, altered, cluster_of, needs_corpus


def node(gres, used=None, state="MIXED", extra=""):
    lines = f"Gres={gres}\n" + (f"GresUsed={used}\n" if used else "") + extra
    text = f"NodeName=n CoresPerSocket=4 CPUAlloc=2 CPUTot=16\n{lines}\nRealMemory=9000 Sockets=2 State={state}"
    (only,) = read_nodes(text, [])
    return only


@pytest.mark.parametrize(
    ("gres", "used", "extra", "free"),
    [
        ("gpu:t4:2,gpu:p100:2", "gpu:t4:2(IDX:0-1),gpu:p100:0(IDX:N/A)", "", (0, 2)),
        ("gpu:4(S:0-1)", "gpu:(null):1(IDX:0)", "", (3,)),
        ("gpu:4", None, "", (None,)),
        ("gpu:4", None, "CfgTRES=cpu=16,gres/gpu=4 AllocTRES=cpu=2", (4,)),
        ("gpu:a:2,gpu:b:2", None, "CfgTRES=cpu=16,gres/gpu=4 AllocTRES=cpu=2,gres/gpu=1", (None, None)),
        ("gpu:l:2,shard:l:16", "gpu:l:0(IDX:N/A),shard:l:5(5/8,0/8)", "", (1, 11)),
        ("gpu:l:2,shard:l:16", "gpu:l:1(IDX:0),shard:l:0(-/8,0/8)", "", (1, 8)),
        ("gpu:l:2,shard:l:16", "gpu:l:0,shard:l:1(IDX:0)", "CfgTRES=gres/shard=16 AllocTRES=gres/shard=5", (1, 11)),
        ("gpu:l:2,shard:l:16", "gpu:l:0(IDX:N/A),shard:l:1(IDX:0)", "", (1, None)),
    ],
)
def test_free_gpus(gres, used, extra, free):
    assert node(gres, used, extra=extra).free_gres == free


@pytest.mark.parametrize(
    ("state", "availability"),
    [
        *[("IDLE+DRAIN", "out"), ("IDLE*", "out"), ("IDLE+CLOUD+POWERED_DOWN", "sleeping"), ("IDLE~", "sleeping")],
        *[("MIXED+PLANNED", "planned"), ("MAINT", "reserved"), ("IDLE+COMPLETING", "passing")],
    ],
)
def test_states(state, availability):
    assert node("gpu:1", state=state).availability == availability


def test_what_the_system_keeps_is_left_out():
    hardware = node("gpu:1", extra="CoreSpecCount=2 MemSpecLimit=1000").hardware
    assert (hardware.cpus, hardware.memory, hardware.threads) == (12, 8000, 2)


def test_a_reason_that_looks_like_fields_stays_a_reason():
    read = node("gpu:1", state="DOWN Reason=bad gpu State=IDLE Gres=gpu:9 [root@2026-01-01T00:00:00]")
    assert (read.availability, read.hardware.count("gpu"), read.reason) == ("out", 1, "bad gpu State=IDLE Gres=gpu:9")


def test_a_bad_record_costs_only_itself(gputui, tmp_path):
    answer = gputui("gpus", "--json", "--from", altered(tmp_path, nodes=("RealMemory=96000", "RealMemory=lots"))).json
    assert answer["problems"] == ["NodeName=mixed01 was skipped: RealMemory=lots is not a number"]
    assert {row["type"] for row in answer["gpus"]} >= {"a100", "RTX2080"}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("me@login:~$ scontrol show nodes\n" + text.replace("\n", "  \n") + "me@login:~$ ").encode(),
        lambda text: re.sub(r"\n +", " ", text).encode(),
        lambda text: re.sub(r"(?m)^", "    ", text).encode(),
        lambda text: text.replace("   ", "\xa0" * 3).encode("latin-1"),
    ],
)
def test_listings_as_people_save_them(gputui, tmp_path, saved):
    (tmp_path / "saved.txt").write_bytes(saved((BUSY / "nodes.txt").read_text()))
    assert gputui("gpus", "--json", "--from", "saved.txt") == gputui("gpus", "--json", "--from", BUSY / "nodes.txt")


def test_a_snapshot_of_format_1_opens(gputui):
    stored = TESTS / "stored" / "snapshot-1"
    assert json.loads((stored / "meta.json").read_text())["version"] == 1
    cluster = cluster_of(stored)
    assert (cluster.problems, cluster.missing, cluster.user.name, len(cluster.jobs)) == ((), set(), "labuser", 8)
    assert gputui("check", "--json", "--from", stored, "-p", "win", "-G2", "-N1").json["verdict"] == "waits"


def test_a_newer_snapshot_is_refused_by_name(gputui, tmp_path):
    meta = altered(tmp_path) / "meta.json"
    meta.write_text(meta.read_text().replace('"version": 1', '"version": 9'))
    status, _, err = gputui("gpus", "--from", meta.parent)
    assert (status, "version 9" in err) == (2, True)


def in_full(job):
    return job._replace(line="", read_details=None), job.needs, job.submitted, job.eligible, job.expected_start


def test_a_snapshot_of_a_snapshot_is_the_same_cluster(gputui):
    assert gputui("snapshot", "copy", "--demo").status == 0
    first, second = cluster_of(DEMO), cluster_of.__wrapped__("copy")
    assert replace(first, jobs=()) == replace(second, jobs=())
    assert list(map(in_full, first.jobs)) == list(map(in_full, second.jobs))


@needs_corpus
def test_every_listing_in_the_corpus_parses():
    problems = []
    for path in CORPUS.glob("*/*.txt"):
        text = path.read_text()
        if path.name.startswith("partitions"):
            assert len(read_partitions(text, problems)) == text.count("PartitionName="), path
        elif path.name == "nodes.txt":
            assert len(read_nodes(text, problems)) == text.count("NodeName="), path
        elif path.name.startswith("config"):
            assert read_config(text).version, path
        elif path.name == "reservations.txt":
            assert len(read_reservations(text, None, [])) == text.count("ReservationName="), path
    assert problems == []


@needs_corpus
def test_the_corpus_counts(gputui):
    expected = list(csv.reader((CORPUS / "expected.tsv").read_text().splitlines()[1:], delimiter="\t"))
    for site in {row[0] for row in expected}:
        total, free = Counter(), Counter()
        for row in gputui("gpus", "--json", "--from", CORPUS / site).json["gpus"]:
            total[row["type"] or "-"] += row["total"]
            free[row["type"] or "-"] += row["free"] or 0
        assert total == {type: int(count) for name, type, count, *_ in expected if name == site}
        for _, type, _, least, most in (row for row in expected if row[0] == site):
            assert int(least) <= free[type] <= int(most), (site, type)
        assert gputui("build", "--json", "--from", CORPUS / site).json["options"]
