from gputui.suggest.gpu_choice import count_unknown as count_unknown  # FORWARD
