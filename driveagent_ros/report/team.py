"""What a team's run adds to the report: its metrics, and each route's other egos, messages and reflection."""

from collections.abc import Iterable
from typing import Any

from driveagent_ros.runlog.paths import TEAM
from driveagent_ros.runlog.reader import RunFolder, read, read_log
from driveagent_ros.runlog.schema import TickLine
from driveagent_ros.runlog.team_schema import EgoSummary, EpisodeSummary, MessageLine, Reflection, TeamSummary

Json = dict[str, Any]


def poses(ticks: Iterable[TickLine]) -> list[list[float]]:
    """Each tick's x and y in metres, and yaw in radians."""
    return [[round(value, 2) for value in (*tick.position_m[:2], tick.yaw_rad)] for tick in ticks]


class TeamReport:
    """The team's part of the report. A stopped run has its finished episodes, and no overall metrics."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.figures = read(TeamSummary, folder.path / TEAM)
        found = [
            (read(EpisodeSummary, path), path.parent) for path in folder.path.glob("episodes/*/episode.json")
        ]
        self._dirs = {episode.seed: path for episode, path in found if episode}
        self.episodes = sorted((episode for episode, _ in found if episode), key=lambda each: each.seed)
        self._by_route = {ego.route: episode for episode in self.episodes for ego in episode.egos.values()}
        # An episode's routes come one after another.
        self._loaded: tuple[EpisodeSummary | None, list[Json], list[Json]] = None, [], []

    def early_finishers(self) -> set[str]:
        """The routes of all but the last ego to finish in each episode, whose times cover the others'."""
        lasted_s = {
            route: each.record.meta.duration_system for (route, _), each in self._folder.summaries.items()
        }
        episodes = ([ego.route for ego in episode.egos.values()] for episode in self.episodes)
        return {
            route for routes in episodes for route in sorted(routes, key=lambda r: lasted_s.get(r, 0))[:-1]
        }

    def has_episode(self, route_id: str) -> bool:
        """Whether the route's episode is finished."""
        return route_id in self._by_route

    def around(self, route_id: str) -> Json | None:
        if not (episode := self._by_route.get(route_id)):
            return None
        if self._loaded[0] is not episode:
            tracks = [self._track(name, ego) for name, ego in episode.egos.items()]
            self._loaded = episode, tracks, self._dialogue(episode)
        _, tracks, dialogue = self._loaded
        others = [track for track in tracks if track["route"] != route_id]
        return {"others": others, "dialogue": dialogue, "review": self._review(episode, route_id)}

    def _track(self, name: str, ego: EgoSummary) -> Json:
        return {"name": name, "route": ego.route, "poses": poses(self._folder.route(ego.route).ticks)}

    def _review(self, episode: EpisodeSummary, route_id: str) -> Json | None:
        name = next(name for name, ego in episode.egos.items() if ego.route == route_id)
        reflection = read(Reflection, self._dirs[episode.seed] / "reflection.json")
        return (
            reflection.egos[name].model_dump(exclude={"steps"})
            if reflection and name in reflection.egos
            else None
        )

    def _dialogue(self, episode: EpisodeSummary) -> list[Json]:
        """The messages that have text, each with the hazards that it reports, which the text may omit."""
        return [
            {
                **line.model_dump(exclude={"message"}),
                "text": line.message["text"],
                "hazards": [each.get("label") for each in line.message.get("hazards", ())],
            }
            for line in read_log(MessageLine, self._dirs[episode.seed] / "messages.jsonl", whole=False)
            if line.message and line.message.get("text")
        ]
