import pytest

from tests.support import IDLE, LAB, codes


@pytest.mark.parametrize(
    ("header", "told"),
    [("--gres=gpu:1", []), ("--gres=gpu:2", ["processes"]), ("--gres=gpu:1 --array=1-200", ["cost"])],
)
def test_routine_advice_is_printed_only_where_it_matters(gputui, script, header, told):
    path = script(header)
    printed = gputui("check", "--from", IDLE, path).out
    assert [code for code in ("processes", "cost") if f"[{code}]" in printed] == told
    assert {"processes", "cost"} <= codes(gputui("check", "--json", "--from", IDLE, path).json)


@pytest.mark.parametrize(("card", "told"), [("a40", False), ("v100", True)])
def test_the_source_of_a_vram_figure_is_printed_only_where_it_leaves_doubt(gputui, card, told):
    words = "build", "--from", LAB / "strict" / "snapshots" / "22.05-idle", f"--gres=gpu:{card}:1", "--mem=9G"
    printed = gputui(*words).err
    assert ("[vram]" in printed, "comes from" in printed) == (True, told)
    assert "comes from" in gputui(*words, "--json").out
