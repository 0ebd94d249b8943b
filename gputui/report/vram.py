from gputui.gpus.vram import arithmetic as arithmetic  # FORWARD
from gputui.gpus.vram import vram_lesson as vram_lesson  # FORWARD
