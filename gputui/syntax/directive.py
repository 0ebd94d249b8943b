from gputui.syntax.script import directive_words as directive_words  # FORWARD
from gputui.syntax.script import spell_directive as spell_directive  # FORWARD

written = spell_directive  # FORWARD
