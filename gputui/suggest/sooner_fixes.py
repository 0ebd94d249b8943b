from collections.abc import Sequence

from gputui.cluster.state import Cluster
from gputui.forecast.wait import waits_for
from gputui.suggest.offers import Fix
from gputui.suggest.offers import with_wait as with_wait  # FORWARD
from gputui.suggest.sooner import fixes_without_a_forecast as fixes_without_a_forecast  # FORWARD
from gputui.suggest.sooner import sooner_fixes as sooner_fixes  # FORWARD


def with_waits(cluster: Cluster, fixes: Sequence[Fix]) -> list[Fix]:  # INTERIM: use sooner.with_waits(fixes, forecast)
    return list(map(with_wait, fixes, waits_for(cluster, [fix.verdict for fix in fixes])))
