"""The fields, pickers and tables that the tabs are made of, and the text that they draw."""

from contextlib import asynccontextmanager

import pytest
from rich.segment import Segment
from textual.app import App

from gputui.ui.controls import Picker, TextField
from gputui.ui.table import Column, Table, width_of
from gputui.ui.text import AsciiOnly, action_text, clipped, clipped_in_front, folded, hanging, meter, one_line, text
from tests.ui.user import User, on_screen


class Bench(App):
    """Shows one control, and keeps what it reports."""

    CSS = "Picker { height: 1; } .panel { scrollbar-size: 0 0; }"

    def __init__(self, control):
        super().__init__()
        self.control, self.reported = control, []

    def compose(self):
        yield self.control

    def on_picker_picked(self, message):
        self.reported.append(message.value)

    def on_text_field_typed(self, message):
        self.reported.append(message.value)

    def on_table_moved(self, message):
        self.reported.append(message.at)


@asynccontextmanager
async def alone(control, size=(30, 4)):
    app = Bench(control)
    async with app.run_test(size=size) as pilot:
        yield User(app, pilot)


async def drawn(user):
    await user.pilot.pause()
    await user.pilot.pause()
    return [row.rstrip() for row in user.text.splitlines()]


@pytest.mark.parametrize(
    ("amount", "total", "cells", "bar"),
    [
        (0, 8, 4, "····"),
        (4, 8, 4, "■■··"),
        (8, 8, 4, "■■■■"),
        (20, 8, 4, "■■■■"),
        (0.01, 1, 4, "■···"),
        (99, 100, 4, "■■■·"),
        (99, 100, 2, "■·"),
        (1, 100, 1, "■"),
        (None, 8, 4, "????"),
        (0, 0, 4, "    "),
    ],
)
def test_a_meter_shows_any_amount_and_any_remainder(amount, total, cells, bar):
    assert meter(amount, total, cells).plain == bar


def test_words_are_cut_only_where_they_do_not_fit():
    assert [clipped("ab\ncd", width) for width in (5, 4, 1, 0)] == ["ab cd", "ab …", "…", "…"]
    assert [clipped_in_front("/a/bc", width) for width in (5, 4, 1, 0)] == ["/a/bc", "…/bc", "…", "…"]


def test_folding_keeps_an_option_whole_and_marks_what_it_leaves_out():
    assert folded("please use --mem-per-cpu", 20, 2) == ["please use", "--mem-per-cpu"]
    assert folded("one two three four five six", 14, 1, " (F1)") == ["one two (F1)"]
    assert folded("twelve chars more", 3, 2) == ["twelve chars", "more"]


def test_words_beside_a_mark_hang_under_their_first_line():
    rows = hanging(("fix: ", "dim"), "take one card less or wait", 20, "bold")
    assert [row.plain for row in rows] == ["fix: take one card", "     less or wait"]
    assert [row.spans[-1].style for row in rows] == ["bold", "bold"]
    assert [row.plain for row in hanging("! ", "", 20)] == ["! "]


def test_pasted_lines_become_one_without_the_empty_ones():
    assert one_line("a \\\n   b\n\n  \nc\td\n") == "a b; c d"


def test_a_key_in_a_text_does_its_action_when_clicked():
    words = action_text("F6", "Save", "save")
    assert (words.plain, words.spans[-1].style.meta) == ("F6 Save", {"@click": "screen.do('save')"})


def test_without_utf8_every_sign_keeps_its_width():
    segments = AsciiOnly().apply([Segment("╭─ ✓ ✗ ● ○ ◔ ▸ ‹a› ■· é 日")], None)
    assert [segment.text for segment in segments] == ["+- + x * o ~ > <a> #. ? ??"]


@on_screen
async def test_a_picker_goes_round_both_ways_and_passes_a_value_that_is_refused():
    async with alone(picker := Picker("launcher", "Use", ["a", "b", "c"])) as user:
        await user.pilot.press("right", "space", "right", "left")
        assert (await drawn(user))[0] == "Use ‹ a ›"
        assert user.app.reported == ["b", "c", "a", "c"]
        picker.show("/a/long/path/to/an/environment")
        assert (await drawn(user))[0] == "Use ‹ …ath/to/an/environment ›"
        await user.pilot.press("right")
        await drawn(user)
        assert user.app.reported[4:] == ["a"]


def test_a_tick_box_shows_whether_it_is_ticked():
    box = Picker("keep", "Keep")
    assert box.render().plain == "[ ] Keep"
    box.show(True)
    assert box.render().plain == "[x] Keep"


@on_screen
async def test_a_field_goes_round_its_offers_but_never_replaces_what_was_typed():
    async with alone(field := TextField("venv")) as user:
        assert not field.take_offer(1)
        field.offered = ("one", "two")
        await user.pilot.press("right", "right", "right")
        assert field.take_offer(-1)
        await user.pilot.press("left", "right", "x", "right")
        await drawn(user)
        assert user.app.reported == ["one", "two", "", "two", "twox"]


@on_screen
async def test_a_text_from_the_state_is_no_edit_and_the_user_types_on_at_its_end():
    async with alone(field := TextField("name")) as user:
        field.show_text("a\tb")
        await user.pilot.press("c")
        await drawn(user)
        assert user.app.reported == ["a bc"]


@on_screen
async def test_a_table_aligns_and_marks_its_rows_and_reports_only_the_users_moves():
    columns = [Column("Name", 5), Column("N", 3, is_right=True)]
    rows = [[text(name), text(count)] for name, count in (("a", "1"), ("toolong", "22"), ("c", "3"), ("d", "4"))]
    assert width_of(columns) == len("  Name    N ")
    async with alone(table := Table("table")) as user:
        table.show(columns, rows, 1)
        assert await drawn(user) == ["  Name    N", "  a       1", "▸ tool…  22", "  c       3"]
        table.show(columns, [[text("a"), text("9")], *rows[1:]], 0, marked=[0, 2])
        assert await drawn(user) == ["  Name    N", "▸ a       9", "  tool…  22", "▸ c       3"]
        table.show(columns, rows, 3)
        assert await drawn(user) == ["  Name    N", "  tool…  22", "  c       3", "▸ d       4"]
        assert user.app.reported == []
        await user.pilot.press("home", "down", "end")
        await drawn(user)
        assert user.app.reported == [0, 1, 3]
