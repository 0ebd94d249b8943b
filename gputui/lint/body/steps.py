from gputui.lint.body.runs import ProgramRun as ProgramRun  # FORWARD

Step = ProgramRun  # FORWARD
