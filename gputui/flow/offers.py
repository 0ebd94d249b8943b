from gputui.host.python_envs import Workspace, read_workspace
from gputui.host.python_envs import notebook_options as notebook_options  # FORWARD
from gputui.host.python_envs import program_options as program_options  # FORWARD
from gputui.host.python_envs import with_environment as with_environment  # FORWARD

Offers = Workspace  # FORWARD
offers_here = read_workspace  # FORWARD
