from gputui.gpus.vram import BYTES_PER_WEIGHT as BYTES_PER_WEIGHT  # FORWARD
from gputui.gpus.vram import ModelSize, read_model_size  # FORWARD

Need = ModelSize  # FORWARD
read_need = read_model_size  # FORWARD
