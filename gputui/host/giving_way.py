from gputui.cluster.giving_way import give_way as give_way  # INTERIM: the lead moves the code here
from gputui.cluster.giving_way import key_pressed as key_pressed  # INTERIM: the lead moves the code here
