from gputui.report.inventory import card_list as card_list  # FORWARD
from gputui.report.inventory import card_name as card_name  # FORWARD
from gputui.report.inventory import card_names as card_names  # FORWARD
from gputui.report.inventory import starts_in as starts_in  # FORWARD
from gputui.report.inventory import total_of as total_of  # FORWARD
from gputui.report.inventory import vram_of as vram_of  # FORWARD
