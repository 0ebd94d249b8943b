from collections.abc import Sequence

from gputui.cluster.state import Cluster
from gputui.forecast.wait import waits_for
from gputui.suggest.offers import Fix, with_wait


def with_waits(cluster: Cluster, fixes: Sequence[Fix]) -> list[Fix]:  # INTERIM: use sooner.with_waits(fixes, forecast)
    return list(map(with_wait, fixes, waits_for(cluster, [fix.verdict for fix in fixes])))
