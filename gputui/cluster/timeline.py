from gputui.cluster.nodeset import NEVER as NEVER  # FORWARD
from gputui.cluster.nodeset import Booking, Bookings

Block = Booking  # FORWARD
Blocks = Bookings  # FORWARD
