"""Points of priority that a site's plugin gives to some jobs, or takes from them, as the queue shows it."""

from collections.abc import Callable, Hashable, Sequence
from statistics import median

from gputui.forecast.inputs import GPUS, SimJob, SimRequest

_Trait = Callable[[str, SimRequest], Hashable]  # of an owner's request
_TRAITS: tuple[_Trait, ...] = (
    lambda owner, _: owner,
    lambda _, request: request.partition,
    lambda _, request: request.qos,
    lambda _, request: request.time_limit,
    lambda _, request: request.node_count * dict(request.per_node).get(GPUS, 0),
)
_MOST_JOBS, _MARGIN = 500, 0.1
_MOST_LEFT = 0.2  # of the unexplained points, once a trait has explained them


class SiteFactor:
    """Finds the one trait of a job that the unexplained points go by, if there is one."""

    def __init__(self, jobs: Sequence[SimJob], least: float, most: float) -> None:
        """The formula gives a user from `least` to `most` points."""
        margin, middle = _MARGIN * (most - least) + 10, (least + most) / 2
        seen = [
            (job, 0 if least - margin <= job.user_priority <= most + margin else job.user_priority - middle)
            for job in [job for job in jobs if job.requests and job.id and not job.after][:_MOST_JOBS]
        ]
        self._trait, self._points = _TRAITS[0], dict[Hashable, float]()
        least_left = _MOST_LEFT * sum(abs(points) for _, points in seen)
        for trait in _TRAITS if least_left else ():
            groups: dict[Hashable, list[float]] = {}
            for job, points in seen:
                groups.setdefault(trait(job.owner, job.requests[0]), []).append(points)
            usual = {value: median(group) for value, group in groups.items()}
            # A job that is alone in its group proves nothing, or any trait would explain a priority that staff set.
            usual = {value: points for value, points in usual.items() if len(groups[value]) > 1}
            left = sum(abs(points - usual.get(value, 0)) for value, group in groups.items() for points in group)
            if left < least_left:
                self._trait, self._points, least_left = trait, usual, left

    def of(self, owner: str, request: SimRequest) -> float:
        return self._points.get(self._trait(owner, request), 0)
