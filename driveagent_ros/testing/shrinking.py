"""Makes a failure as plain as it can: the fewest actors, the shortest route, values nearest the defaults."""

from dataclasses import dataclass, replace

from driveagent_ros.core.polyline import Polyline
from driveagent_ros.testing.cases import Case, DrivenCase, Steps
from driveagent_ros.testing.outcome import Outcome
from driveagent_ros.testing.route_cuts import along_m, cut
from driveagent_ros.testing.search_space import Dimension, SearchSpace

# The first of each that keeps the failure is taken.
RUN_OUTS_M = (15.0, 45.0)
RUN_UPS_M = (5.0, 40.0, 120.0)
# A cut that saves less is not worth a drive.
MIN_SAVING_M = 10.0
MAX_DROPS = 4
BISECTIONS = 3
NO_TRAFFIC = {"run.traffic": "false"}


@dataclass
class Failure:
    """A group of alike failures on one route."""

    first: DrivenCase
    smallest: DrivenCase
    """The plainest case so far that has been driven, and has failed in the same way."""
    alike: list[DrivenCase]
    """The later ones that the sampler came upon."""
    is_shrunk: bool = False


class Shrinker:
    """Tries one change at a time, and keeps it if the driver fails as before and the expert does not."""

    def __init__(self, failure: Failure, space: SearchSpace) -> None:
        self._failure, self._space = failure, space

    def shrink(self) -> Steps[None]:
        # The values come last: they end at the edge of failing, where any other change would lose it.
        if not self._case.route.hosted:
            yield from self._cut_end()
            yield from self._drop_traffic()
            yield from self._drop_scenarios()
            yield from self._cut_start()
        for dimension in self._space.dimensions:
            if default := self._space.default(dimension, self._case.route):
                yield from self._try_value(dimension, default)
        for dimension in self._space.dimensions:
            yield from self._bisect(dimension)
        self._failure.is_shrunk = True

    @property
    def _case(self) -> Case:
        return self._failure.smallest.case

    @property
    def _outcome(self) -> Outcome:
        assert self._failure.smallest.outcome
        return self._failure.smallest.outcome

    @property
    def _line(self) -> Polyline:
        return self._outcome.line

    def _try(self, case: Case) -> Steps[bool]:
        [driven] = yield [case]
        # A keypoint in a junction can land on another lane, and send the route round the block.
        is_no_longer = driven.outcome and driven.outcome.line.length_m < self._line.length_m + 1
        if is_kept := bool(
            (is_no_longer or case.route.hosted) and driven.failure == self._failure.first.failure
        ):
            self._failure.smallest = driven
        return is_kept

    def _try_route(self, **fields: object) -> Steps[bool]:
        return self._try(replace(self._case, route=replace(self._case.route, **fields)))  # type: ignore[arg-type]

    def _try_cut(self, start_m: float, end_m: float) -> Steps[bool]:
        return self._try(replace(self._case, route=cut(self._case.route, self._line, start_m, end_m)))

    def _try_value(self, dimension: Dimension, value: str) -> Steps[bool]:
        return self._try(replace(self._case, values=self._case.values | {dimension.name: value}))

    def _cut_end(self) -> Steps[None]:
        for run_out_m in RUN_OUTS_M:
            end_m = self._outcome.failed_at_m + run_out_m
            if end_m > self._line.length_m - MIN_SAVING_M or (yield from self._try_cut(0.0, end_m)):
                return

    def _cut_start(self) -> Steps[None]:
        triggers_m = [along_m(self._line, spec.trigger_m) for spec in self._case.route.scenarios]
        for run_up_m in RUN_UPS_M if triggers_m else RUN_UPS_M[1:]:
            start_m = min([*triggers_m, self._outcome.failed_at_m]) - run_up_m
            if start_m < MIN_SAVING_M or (yield from self._try_cut(start_m, self._line.length_m)):
                return

    def _drop_traffic(self) -> Steps[None]:
        if self._space.has_traffic and "run.traffic" not in self._case.values:
            yield from self._try_route(variation=self._case.route.variation | NO_TRAFFIC)

    def _drop_scenarios(self) -> Steps[None]:
        """Tries the scenario that began last on its own, and then the route without each of those left."""
        line, failed_at_m = self._line, self._outcome.failed_at_m
        in_order = sorted(self._case.route.scenarios, key=lambda spec: along_m(line, spec.trigger_m))
        begun = [spec for spec in in_order if along_m(line, spec.trigger_m) <= failed_at_m]
        if begun and len(in_order) > 1:
            yield from self._try_route(scenarios=(begun[-1],))
        for spec in [each for each in in_order if each in self._case.route.scenarios][:MAX_DROPS]:
            others = tuple(each for each in self._case.route.scenarios if each is not spec)
            if others or not self._needs_an_actor:
                yield from self._try_route(scenarios=others)

    @property
    def _needs_an_actor(self) -> bool:
        """Whether it hit something that only a scenario can have put there."""
        overrides, kind = self._failure.smallest.route.overrides, self._outcome.kind
        is_empty = not self._space.has_traffic or overrides.get("run.traffic") == "false"
        return bool(is_empty and kind and kind.infraction in ("collisions_vehicle", "collisions_pedestrian"))

    def _bisect(self, dimension: Dimension) -> Steps[None]:
        if dimension.choices or not (default := self._space.default(dimension, self._case.route)):
            return
        passing = dimension.nearest(default) or 0
        for _ in range(BISECTIONS):
            failing = dimension.nearest(self._case.values[dimension.name]) or 0
            if abs(failing - passing) < 2:
                return
            middle = (failing + passing) // 2
            if not (yield from self._try_value(dimension, dimension.value(middle))):
                passing = middle
