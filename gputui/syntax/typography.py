from gputui.syntax.text import character_name as character_name  # FORWARD
