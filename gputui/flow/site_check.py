"""Spelling a request for the site, with what earlier questions taught kept for the next start."""

from functools import partial
from typing import TYPE_CHECKING

from gputui.host import lessons
from gputui.host.giving_way import give_way
from gputui.model.site_answer import MOST_QUESTIONS, Ask, Lesson
from gputui.slurm.dry_run import SiteCheck

if TYPE_CHECKING:
    from gputui.suggest.spelling.wish import Spelling, Wish

_MOST_LESSONS = 24


def spell_for_site(check: SiteCheck, wish: "Wish", ask: Ask | None, *, as_written: bool = False) -> "Spelling":
    """Finds how the site wants a wish written. Without `ask` it is quick: the likeliest way, and any known answer."""
    from gputui.suggest.spelling.questions import find_spelling

    name, key = wish.cluster.config.name, repr((wish.request, wish.choices))
    known = check.lessons = lessons.load(name) if check.lessons is None else check.lessons
    start, most = wish.plain if as_written else check.settled.get(key), MOST_QUESTIONS if ask else 1
    own_wckey = partial(check.own_wckey, name)
    found = find_spelling(wish, ask or check.recall, known, start, most, own_wckey=own_wckey, pause=give_way)
    if ask and found.best.worth and not found.best.version.overruled:
        check.settled[key] = found.best.version
    if ask and _undated(found.lessons) != _undated(known):
        check.lessons = found.lessons[:_MOST_LESSONS]
        lessons.save(name, check.lessons)
    return found


def _undated(known: list[Lesson]) -> set[Lesson]:
    return {lesson._replace(learnt_at=0) for lesson in known}
