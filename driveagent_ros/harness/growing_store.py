"""The run folder of a search, whose routes are not known at its start."""

from collections.abc import Sequence

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited, write_text
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.job import DriverSpec, EgoSpec, Job
from driveagent_ros.harness import manifest
from driveagent_ros.harness.store import Json, RunStore
from driveagent_ros.harness.transport import Workload
from driveagent_ros.runlog.paths import ROUTE_FILE
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.schema import RunManifest, StoredSearch
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.route_writer import route_xml


class GrowingStore(RunStore):
    """A run to which routes are added as it goes. Each drive's folder keeps its route as a file.

    To resume it, add the same routes in the same order. Those that it has finished are not pending.
    """

    def __init__(
        self, settings: Settings, sources: Sequence[RouteSpec], batch: int, driver: DriverSpec
    ) -> None:
        """`sources` are the routes that the added ones are made from."""
        self.sources, self._batch, self._driver = sources, batch, driver
        self._added: list[Job] = []
        super().__init__(settings, self._added)

    @property
    def workload(self) -> Workload:
        return Workload(self.settings, tuple(sorted({route.town for route in self.sources})))

    def add(self, routes: Sequence[RouteSpec]) -> list[Job]:
        """Adds routes, and returns their jobs."""
        first, known = len(self._added), len(self.drives)
        for index, route in enumerate(routes, start=first):
            if self.drives.setdefault(index, (route.id, 0)) != (route.id, 0) or self._differs(index, route):
                raise InputError(
                    f"{self.folder} holds a search that took another course at drive {index + 1}. "
                    + manifest.ADVICE.format("version of this package")
                )
            self._added.append(Job((EgoSpec(route, index, self._driver),)))
        self._routes += routes
        self.run.routes[:] = [route_id for route_id, _ in self.drives.values()]
        if self._is_open and len(self.drives) > known:
            self._write()
        return self._added[first:]

    def prepare(self, job: Job) -> Job:
        super().prepare(job)
        write_text(self._dir(job.egos[0].index) / ROUTE_FILE, route_xml(job.egos[0].route))
        return job

    def _differs(self, index: int, route: RouteSpec) -> bool:
        path = self._dir(index) / ROUTE_FILE
        return index in self.finished and read_limited(path, "route file").decode() != route_xml(route)

    def _describe(self, team: Json | None) -> RunManifest:
        run = manifest.describe(self.settings, self.sources, team)
        return run.model_copy(update={"routes": [], "search": StoredSearch(batch=self._batch)})

    def _resume(self) -> None:
        saved = RunFolder(self.folder)
        if (search := saved.run.search) and search.batch != self._batch:
            raise InputError(
                f"{self.folder} holds a search with --batch {search.batch}, not {self._batch}. "
                + manifest.ADVICE.format("settings")
            )
        self.run.routes[:], self.drives = saved.run.routes, dict(enumerate(saved.drives))
        super()._resume()
