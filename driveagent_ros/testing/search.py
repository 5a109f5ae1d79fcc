"""The course of a search: which cases are driven, in which order, and which failures they show.

Nothing in it depends on the budget, so a search with a larger one begins with the same drives.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from driveagent_ros.scenarios.route_file import MAX_ID_BYTES, RouteSpec
from driveagent_ros.scenarios.route_writer import route_xml
from driveagent_ros.scenarios.variations import varied
from driveagent_ros.testing.cases import Case, DrivenCase, Steps
from driveagent_ros.testing.outcome import FailureKind, Outcome
from driveagent_ros.testing.sampler import propose
from driveagent_ros.testing.search_space import SearchSpace
from driveagent_ros.testing.shrinking import Failure, Shrinker

Drive = Callable[[Sequence[RouteSpec]], Sequence[Outcome | None]]
"""Drives routes. One that cannot be planned or staged has no outcome, and a fault raises."""
# A drive's number must fit into the id of a route file.
MAX_STEM_BYTES = MAX_ID_BYTES - 8


class RouteSearch:
    """The search on one route. It shrinks each new kind of failure at once, and then looks further."""

    def __init__(self, space: SearchSpace, seed: int, batch: int, proposals: list[dict[str, str]]) -> None:
        """`proposals` holds the sampler's choices so far, and is added to."""
        self.space, self._batch, self._proposals = space, batch, proposals
        self._seed = f"{seed} {space.route.id}"
        self.explored: list[DrivenCase] = []
        self.failures: dict[FailureKind, Failure] = {}
        self.sampled_drives = 0
        """Those of `explored` that the shrinking had not driven before."""
        self._known: dict[str, DrivenCase] = {}

    def steps(self) -> Steps[None]:
        while cases := self._next_cases():
            known = [self._known.get(self._key(case)) for case in cases]
            fresh = [case for case, driven in zip(cases, known, strict=True) if not driven]
            drives = iter((yield fresh) if fresh else ())
            self.note([replace(d, case=c) if d else next(drives) for c, d in zip(cases, known, strict=True)])
            for failure in self.failures.values():
                if not failure.is_shrunk:
                    yield from self._without_repeats(Shrinker(failure, self.space).shrink())

    def note(self, drives: Sequence[DrivenCase]) -> None:
        """Takes in drives that the sampler asked for."""
        for driven in drives:
            self.explored.append(driven)
            key = self._key(driven.case)
            self.sampled_drives += key not in self._known or self._known[key].route.id != driven.route.id
            self._known[key] = driven
            if driven.failure in self.failures:
                self.failures[driven.failure].alike.append(driven)
            elif driven.failure:
                self.failures[driven.failure] = Failure(driven, driven, [])

    def route_for(self, case: Case, number: int) -> RouteSpec:
        """The route to drive. A value that changes nothing is left out of it."""
        stem = case.route.id.encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        return varied(replace(case.route, id=stem), self.space.changes(case.values, case.route), number)

    def _next_cases(self) -> list[Case]:
        space, done = self.space, len(self.explored)
        if not self._proposals:
            rng = random.Random(self._seed)
            defaults = ((each, space.default(each, space.route)) for each in space.dimensions)
            self._proposals.append({d.name: v or d.draw(rng) for d, v in defaults})
        elif done == len(self._proposals):
            self._proposals += propose(space.dimensions, self.explored, self._batch, self._seed)
        return [
            Case(space.route, values)
            for values in self._proposals[done : done + (self._batch if done else 1)]
        ]

    def _without_repeats(self, steps: Steps[None]) -> Steps[None]:
        """Answers a shrinker from memory where its case has been driven before."""
        cases = next(steps, None)
        while cases:
            [case] = cases
            if (key := self._key(case)) not in self._known:
                [self._known[key]] = yield cases
            cases = _send(steps, [replace(self._known[key], case=case)])

    def _key(self, case: Case) -> str:
        route = self.route_for(case, 0)
        return repr(sorted(route.variation.items())) if route.hosted else route_xml(route)


@dataclass
class Search:
    """Runs the searches of all routes side by side, a round at a time."""

    routes: Sequence[RouteSearch]
    drive: Drive
    drive_expert: Drive
    drives: list[DrivenCase] = field(default_factory=list)
    """Those of the driver under test."""
    expert_drives: int = 0

    def rounds(self, budget: int) -> Iterator[int]:
        """Drives a round for each item, which is the number of drives so far."""
        steps = {search: search.steps() for search in self.routes}
        wanted = {search: next(steps[search]) for search in self.routes}
        while asked := [(search, case) for search, cases in wanted.items() for case in cases]:
            asked = asked[: budget - len(self.drives)]
            results = self.drive_round(asked)
            for search, cases in wanted.items():
                own = [driven for (asker, _), driven in zip(asked, results, strict=True) if asker is search]
                if len(own) < len(cases):
                    search.note(own)
                    wanted[search] = []
                elif cases:
                    wanted[search] = _send(steps[search], own)
            yield len(self.drives)

    def drive_round(self, asked: Sequence[tuple[RouteSearch, Case]]) -> list[DrivenCase]:
        numbered = enumerate(asked, start=len(self.drives) + 1)
        routes = [search.route_for(case, number) for number, (search, case) in numbered]
        outcomes = self.drive(routes)
        compared = {n: outcome for n, outcome in enumerate(outcomes) if outcome}
        experts = dict(zip(compared, self.drive_expert([routes[n] for n in compared]), strict=True))
        # Where the expert's drive could not be staged, nothing shows that the case can be survived.
        excused = {
            n
            for n, expert in experts.items()
            if compared[n].kind and (not expert or compared[n].is_excused_by(expert))
        }
        results = [
            DrivenCase(case, routes[n], outcomes[n], n in excused, experts.get(n))
            for n, (_, case) in enumerate(asked)
        ]
        self.drives += results
        self.expert_drives += len(compared)
        return results


def _send(steps: Steps[None], drives: list[DrivenCase]) -> list[Case]:
    """The cases that it wants after these drives. There are none once it has ended."""
    try:
        return steps.send(drives)
    except StopIteration:
        return []
