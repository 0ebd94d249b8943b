from gputui.ui.controls import FilterField as FilterField  # FORWARD
