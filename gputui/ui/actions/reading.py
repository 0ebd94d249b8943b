from gputui.ui.actions.background import Refresher

Reading = Refresher  # FORWARD
