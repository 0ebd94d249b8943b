from gputui.gpus.catalogue import SizeFeature as SizeFeature  # FORWARD
from gputui.gpus.catalogue import read_name as read_name  # FORWARD
from gputui.gpus.catalogue import says_something as says_something  # FORWARD
from gputui.gpus.catalogue import size_feature as size_feature  # FORWARD
