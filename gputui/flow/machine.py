from gputui.flow.inputs import login_node_for
from gputui.flow.load import ClusterReading
from gputui.host.login_node import LoginNode


class Machine(LoginNode):  # INTERIM: the type is host.login_node.LoginNode; make one with flow.inputs.login_node_for
    def __init__(self, reading: ClusterReading | None) -> None:
        self.__dict__.update(vars(login_node_for(reading)))
