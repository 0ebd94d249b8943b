"""The question before a launch. It reads the queue and asks the site again, so that nothing old is confirmed."""

import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from rich.text import Text

from gputui.model.format import capitalised, ended
from gputui.ui.actions.reading import Reading
from gputui.ui.dialogs import Answer, Dialog, text_width
from gputui.ui.form.confirmation import confirmation_of
from gputui.ui.form.opening import Notice
from gputui.ui.new.verdict_panel import command_lines, headline
from gputui.ui.state import ScreenState
from gputui.ui.store import Store
from gputui.ui.text import BADGES, URGENT, hanging, lines, text
from gputui.ui.workers import off_thread

FRESH_SECONDS = 30
FRESH_SECONDS_OF_A_START = 3  # another job, the user's own above all, can take the last GPU at any moment
SECONDS_TO_NOTICE = 1  # an Enter so soon after bad news was on its way before it
_WORSE = "This is worse than the screen showed. Enter goes ahead all the same."


async def ask_the_site(store: Store, is_wanted: Callable[[], bool] = lambda: True) -> None:
    """A reading that arrives meanwhile brings another draft, which then has its answers from memory."""
    ask = store.state.draft.reading.site_check.asker(is_wanted=is_wanted)
    while is_wanted():
        draft = store.state.draft
        asked = await off_thread(partial(draft.asked, ask))
        if store.state.draft is draft and is_wanted():
            store.update(draft=asked, outlook=store.state.outlook._replace(is_asked=True, fixes=None))
            return


class Confirming:
    def __init__(
        self, store: Store, reading: Reading, sent: Mapping[tuple[str, ...], str], go_ahead: Callable[[], None]
    ) -> None:
        """`sent` has the job that each earlier command became."""
        self._store, self._reading, self._sent, self._go_ahead = store, reading, sent, go_ahead
        self._checked_at: float | None = None  # None while the check is under way
        self._is_open = self._is_confirmed = False
        self._remark = self._trouble = ""

    async def open(self, other_keys: Mapping[str, Callable[[], Awaitable[None]]]) -> None:
        store = self._store
        answers = (
            Answer(("enter",), "Enter", "Go ahead", self._confirm, closes=False),
            Answer(("escape", "n", "q"), "Esc", "Back", self._back),
            *(Answer((key,), "", "", partial(self._back, then)) for key, then in other_keys.items()),
        )
        self._dialog = Dialog(confirmation_of(store.state.draft).question, self._body(), answers)
        self._is_open = True
        store.update(stage="confirming", notice=Notice())
        store.listeners.append(self._changed)
        await store.app.push_screen(self._dialog)
        store.start(self._check)

    async def _check(self, *, asks_the_site: bool = True) -> None:
        """An Enter that comes meanwhile counts, unless the news is worse than what the user saw."""
        store, seen = self._store, self._store.state
        # The command that they saw was not yet final.
        may_change = seen.draft.awaits_the_site or (seen.is_reading and bool(seen.draft.reading.cluster.missing))
        self._trouble = await self._reading.afresh(lambda: self._is_open)
        check, cluster = store.state.draft.reading.site_check, store.state.draft.reading.cluster
        is_same = _is_same(seen, store.state)
        if self._is_open and ((is_same and asks_the_site) or may_change) and check.can_ask(cluster):
            check.forget(store.state.draft.build.request)
            await ask_the_site(store, lambda: self._is_open)
        if not self._is_open:
            return
        if not (is_same or may_change):
            self._leave_for_another_look()
            return
        before, now = seen.draft.build.assessment.verdict, store.state.draft.build.assessment.verdict
        if self._trouble:
            self._remark = f"{ended(capitalised(self._trouble))} Enter goes ahead all the same."
        elif now.prospect > before.prospect or (now.outcome == "never" and may_change):
            self._remark = _WORSE
        elif not (may_change or _is_same(seen, store.state)):
            self._remark = "The site no longer takes the command that you saw. It takes this one."
        self._checked_at = time.monotonic()
        if self._is_confirmed and not self._remark:
            self._close()
            self._go_ahead()
        else:
            self._is_confirmed = False
            self._dialog.say(self._body())

    def _confirm(self) -> None:
        if self._checked_at is not None:
            age = time.monotonic() - self._checked_at
            if self._remark and age < SECONDS_TO_NOTICE:
                return
            says_it_starts = self._store.state.draft.build.verdict.outcome == "starts" and not self._trouble
            if age <= (FRESH_SECONDS_OF_A_START if says_it_starts else FRESH_SECONDS):
                self._close()
                self._go_ahead()
                return
            self._checked_at, self._remark = None, ""
            self._store.start(partial(self._check, asks_the_site=age > FRESH_SECONDS))
        self._is_confirmed = True
        self._dialog.say(self._body())

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        if not self._is_open or self._checked_at is None:
            return
        if not _is_same(before, state):
            self._leave_for_another_look()
        elif before.draft is not state.draft or before.outlook is not state.outlook:
            if state.draft.build.verdict.prospect > before.draft.build.verdict.prospect:  # by a routine reading
                self._checked_at, self._remark = time.monotonic(), _WORSE
            self._dialog.say(self._body())

    def _leave_for_another_look(self) -> None:
        self._close()
        notice = Notice("The cluster has changed, and with it the command. Look again before you launch.", True)
        self._store.update(stage="editing", notice=notice)

    def _close(self) -> None:
        self._store.app.pop_screen()
        self._end()

    def _end(self) -> None:
        self._is_open = False
        self._store.listeners = [listener for listener in self._store.listeners if listener != self._changed]

    def _back(self, then: Callable[[], Awaitable[None]] | None = None) -> None:
        self._end()
        self._store.update(stage="editing")
        if then:
            self._store.start(then)

    def _body(self) -> Text:
        state, width = self._store.state, text_width(self._store.app.size.width)
        _, points, warnings = confirmation_of(state.draft)
        if twin := self._sent.get(state.draft.build.assessment.argv):
            points = [f"You submitted the same command as job {twin}.", *points]
        head = headline(state.draft, state.outlook._replace(is_asked=True))
        if self._checked_at is None:
            then = " It goes ahead if nothing has changed." if self._is_confirmed else ""
            head = text((" CHECKING… ", BADGES["unknown"]), (then, "dim"))
        elif self._trouble:
            head = text((" NOT CHECKED ", BADGES["unknown"]), (" it may have to wait", "dim"))
        rows = [head, text(), *command_lines(state.draft, width, 4), text()]
        warnings = [*filter(None, [self._remark]), *warnings]
        rows += [row for warning in warnings for row in hanging(("! ", URGENT), warning, width, URGENT)]
        rows += [row for point in points for row in hanging(("· ", "dim"), point, width)]
        return lines(rows)


def _is_same(before: ScreenState, state: ScreenState) -> bool:
    old, new = before.draft.build, state.draft.build
    return (old.assessment.argv, old.request) == (new.assessment.argv, new.request)
