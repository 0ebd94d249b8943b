"""The way in."""

import re

from gputui.lint.shell.faults import control_characters, faults_of, joined_brackets
from gputui.lint.shell.follower import Follower
from gputui.lint.shell.marks import harmless
from gputui.lint.shell.model import Body, Fault, Job
from gputui.lint.shell.state import ERREXIT
from gputui.lint.shell.statements import Program
from gputui.lint.shell.tree import Tree

_CUT = re.compile(r"\\[ \t]+(#|$)")
_LONGEST_STRING = 200  # lines
_STRICT_FIRST_LINE = re.compile(r"#!.*sh +-[a-z]*e")


def read_body(text: str, job: Job | None = None, first_line: int = 1) -> Body:
    """The text may be the whole script: its directives are comments."""
    program = Program(harmless(text))
    follower = Follower(job or Job(), len(text))
    shift = first_line - 1
    follower.place = follower.place._replace(shift=shift)
    if _STRICT_FIRST_LINE.match(text):
        follower.state.assign_all(ERREXIT, ["on"])
    follower.script(program.statements)
    body = follower.body
    inner = [_at_its_backslash(fault, program.tree, shift) for fault in body.faults]
    own = (*faults_of(program), *control_characters(program.tree), *joined_brackets(program.tree))
    faults = [*(fault._replace(line=fault.line + shift) for fault in own), *inner]
    return body._replace(faults=list(dict.fromkeys(faults)), gaps=list(dict.fromkeys(body.gaps)))


def _at_its_backslash(fault: Fault, tree: Tree, shift: int) -> Fault:
    """Code in a string has lost its continued lines, and may have been written further up."""
    if fault.kind not in ("blank-after-backslash", "comment-after-backslash"):
        return fault
    lines = range(fault.line - shift, max(0, fault.line - shift - _LONGEST_STRING), -1)
    return fault._replace(line=next((line + shift for line in lines if _CUT.search(tree.line_text(line))), fault.line))
