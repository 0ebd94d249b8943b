from gputui.syntax.shell_lines import Lines as Lines  # FORWARD
