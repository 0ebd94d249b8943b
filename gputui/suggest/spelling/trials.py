from gputui.model.site_answer import MOST_QUESTIONS as MOST_QUESTIONS  # FORWARD
from gputui.model.site_answer import Ask as Ask  # FORWARD
