from gputui.verdict.eligible import admits as admits  # FORWARD
from gputui.verdict.eligible import reserved_block as reserved_block  # FORWARD
