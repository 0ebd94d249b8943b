import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gputui.model.base import UNLIMITED
from gputui.model.errors import InputError
from gputui.syntax import hostlist, quantities
from gputui.syntax.constraint import features_in, read_constraint
from gputui.syntax.gres import asked_gres, listed_gres, tres
from gputui.syntax.resources import parse_resources
from tests.support import request_of


@pytest.mark.parametrize(
    ("text", "mib"), [("20G", 20480), ("20 GB", 20480), ("1.5G", 1536), ("1,5 GiB", 1536), ("500", 500), ("1t", 2**20)]
)
def test_sizes_as_people_type_them(text, mib):
    assert quantities.typed_size(text) == mib


@pytest.mark.parametrize("text", ["1.5G", "16GiB", "20 G", "G", "-1", ""])
def test_sizes_that_slurm_refuses(text):
    with pytest.raises(InputError):
        quantities.slurm_size(text)


def test_a_thousands_comma_is_not_guessed_at():
    with pytest.raises(InputError):
        quantities.typed_size("1,500M")


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        *[("90m", 90), ("2h", 120), ("1-12:00:00", 2160), ("1h30", 90), ("1.5 hours", 90), ("2d 3h", 3060)],
        *[("1:30", 2), ("2-0", 2880), ("1-", 1440), ("0-01:30", 90), ("0", UNLIMITED), ("unlimited", UNLIMITED)],
    ],
)
def test_times(text, minutes):
    assert quantities.typed_time(text) == minutes


@given(st.integers(1, 10**6))
def test_what_we_write_reads_back(number):
    assert quantities.slurm_size(quantities.write_size(number)) == number
    assert quantities.slurm_time(quantities.write_time(number)) == number
    assert quantities.typed_time(quantities.short_time(number)) == number


def test_hostlists_keep_padding_and_multiply():
    assert hostlist.expand("a[08-10,3]b[1-2],c") == (
        *("a08b1", "a08b2", "a09b1", "a09b2", "a10b1", "a10b2", "a3b1", "a3b2", "c"),
    )


@given(st.sets(st.from_regex(r"[ab]{1,2}-?[0-9]{0,3}", fullmatch=True), max_size=30))
@example({"n9", "n10", "n09", "n"})
def test_hostlists_read_back(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


def test_a_huge_hostlist_is_refused_before_it_is_expanded():
    with pytest.raises(InputError, match="more than 200,000"):
        hostlist.expand("n[1-999999999]x[1-999999999]")


def test_deep_constraints_are_refused():
    with pytest.raises(InputError, match="nests"):
        read_constraint("(" * 5000 + "a" + ")" * 5000)


def test_constraints():
    assert list(features_in(read_constraint("[a*1&(b|GPU_MEM:80GB)*2]"))) == ["a", "b", "GPU_MEM:80GB"]


@given(st.lists(st.text("aB1:_.-é", min_size=1), min_size=1).map("|".join))
def test_a_last_operator_is_overlooked(text):
    assert read_constraint(f"{text}|") == read_constraint(text)


def test_only_square_brackets_keep_alternatives_apart():
    assert [term.bracketed for term in read_constraint("a&(b|c)&[d|e]")] == [False, False, True]


@pytest.mark.parametrize(("nodes", "least"), [(None, 3), ("1-4", 3), ("1-3", 3), ("1-2", 1)])
def test_named_nodes_raise_the_least_number_unless_they_are_too_many(nodes, least):
    request = request_of(["--nodelist=n[1-3]", *([f"--nodes={nodes}"] if nodes else [])])
    assert parse_resources(request, None).min_nodes == least


def test_gres_as_nodes_list_it():
    items = listed_gres("gpu:a100:2(IDX:0,2),gpu:(null):1(IDX:0),mps:1K,gpumem:no_consume:80G,gpu:1g.10gb:7")
    assert [item[:3] for item in items] == [
        *[("gpu", "a100", 2), ("gpu", None, 1), ("mps", None, 1024), ("gpumem", None, 80 * 2**30)],
        ("gpu", "1g.10gb", 7),
    ]
    assert [item.consumable for item in items] == [True, True, True, False, True]


def test_gres_as_jobs_ask_for_it():
    assert [item[:3] for item in asked_gres("gpu,gpu:a100,gpu:4090")] == [
        *[("gpu", None, 1), ("gpu", "a100", 1), ("gpu", None, 4090)],
    ]
    with pytest.raises(InputError):
        asked_gres("gpu:1g.10gb")


def test_tres_memory_is_in_mib():
    assert dict(tres("cpu=40,mem=187.50G,gres/gpu:a100=4")) == {"cpu": 40, "mem": 192000, "gres/gpu:a100": 4}


@pytest.mark.parametrize(
    "read",
    [
        *(quantities.slurm_size, quantities.typed_size, quantities.slurm_time, quantities.typed_time),
        *(quantities.node_range, quantities.array_extent, hostlist.expand, read_constraint),
        *(listed_gres, asked_gres, tres),
    ],
)
@given(st.text("0123456789-:,.[]()&|*=% gGhmpu²٣\n", max_size=14))
def test_any_text_gives_a_value_or_a_message(read, text):
    with contextlib.suppress(InputError):
        assert read(text) is not None
