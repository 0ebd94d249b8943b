from gputui.suggest.gpu_choice import gpus_of as gpus_of  # FORWARD
