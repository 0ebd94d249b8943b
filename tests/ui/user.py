"""The screen as a user meets it: keys go in, and what is drawn comes out."""

import asyncio
import functools
import re
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from gputui.cli.args import read_args
from gputui.cli.screen import opener_for
from gputui.ui.app import Gputui
from tests.support import BUSY


def on_screen(test):
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


def flowing(text):
    """Without borders and line breaks."""
    return " ".join(re.sub("[│╭╮╰╯─]", " ", text).split())


def command_in(text):
    """The last command in a panel, as a shell would read it."""
    rows = [row.strip("│ ") for row in text.splitlines()]
    first = max(at for at, row in enumerate(rows) if re.match("(salloc|sbatch|srun)( |$)", row))
    last = next(at for at in range(first, len(rows)) if not rows[at].endswith("\\"))
    return " ".join(row.removesuffix(" \\").partition("  in it: ")[0] for row in rows[first : last + 1])


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def state(self):
        return self.app.main.store.state

    @property
    def _is_at_work(self):
        """The meters do not count: they go on for as long as a job is on view."""
        return any(not worker.is_finished and worker.group != "meters" for worker in self.app.workers)

    async def idle(self):
        async with asyncio.timeout(60):
            for _ in range(2):
                await self.pilot.pause(0)
                while not self.app.keys.is_empty or self._is_at_work:
                    await asyncio.sleep(0.005)
            await self.pilot.pause(0)

    def send(self, *keys):
        """All at once, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(events.Key(key, None) if len(key) > 1 else events.Key(_character_to_key(key), key))

    async def press(self, *keys):
        self.send(*keys)
        await self.idle()

    async def refresh(self):
        """F5, without its pause between two readings."""
        self.app.main.refresher.read_again(after=0)
        await self.idle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.idle()

    async def click(self, words):
        y, row = next((y, row) for y, row in enumerate(self.text.splitlines()) if words in row)
        await self.pilot.click(offset=(row.index(words), y))
        await self.idle()

    async def resize(self, width, height):
        await self.pilot.resize_terminal(width, height)
        await self.idle()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def sees(self, *phrases):
        for words in phrases:
            assert words in flowing(self.text), f"no {words!r} in:\n{self.text}"

    async def comes_to_see(self, words):
        async with asyncio.timeout(60):
            while words not in flowing(self.text):
                await asyncio.sleep(0.02)

    async def leaves(self, *keys):
        """What is to happen once these keys have closed the screen."""
        self.send(*keys)
        async with asyncio.timeout(60):
            while self.app.return_value is None:
                await asyncio.sleep(0.005)
        return self.app.return_value

    async def printed(self, *keys):
        """What ^O prints, when it comes in one burst with these keys."""
        return (await self.leaves(*keys, "ctrl+o")).printed

    def row(self, words):
        return flowing(next(row for row in self.text.splitlines() if words in row))

    @property
    def command(self):
        return command_in(self.text)


@asynccontextmanager
async def screen(*words, snapshot=BUSY, size=(80, 24), job_id=None):
    """Without a snapshot, on the Slurm commands of the PATH."""
    args = read_args("", [*(["--from", str(snapshot)] if snapshot else []), *map(str, words)])
    app = Gputui(args.origin, args.batch, opener_for(args), job_id=job_id)
    async with app.run_test(size=size) as pilot:
        user = User(app, pilot)
        async with asyncio.timeout(60):
            while not (app.main and app.main.is_mounted):
                await asyncio.sleep(0.01)
        await user.idle()
        yield user
        app.main.remember_request()
