"""What the report takes from a drive's scene: road users, near misses, causes, and an audit's findings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driveagent_ros.audit.causes import causes_of
from driveagent_ros.audit.evidence import Evidence
from driveagent_ros.audit.logged_drive import LoggedDrive, logged_drive
from driveagent_ros.audit.safety import Closest, Safety, safety_of
from driveagent_ros.audit.surroundings import KINDS, Surroundings
from driveagent_ros.runlog.audit_schema import STAGES, Cause, DriveAudit
from driveagent_ros.runlog.paths import AUDIT
from driveagent_ros.runlog.reader import RouteLog, RunFolder, read

Json = dict[str, Any]
DRAWN_RANGE_M = 60.0
# The page interpolates between poses that are this many ticks apart.
POSE_EVERY = 4


@dataclass(frozen=True)
class Review:
    drive: LoggedDrive
    safety: Safety
    causes: list[Cause]
    audit: DriveAudit | None
    """None until `driveagent audit` has read the drive's text."""

    @property
    def is_unread(self) -> bool:
        return not self.audit and any(decision.text for decision in self.drive.log.decisions)

    def data(self) -> Json:
        """Its part of what the page loads for the route."""
        safety, scene = self.safety, self.drive.scene
        return {
            "actors": _tracks(self.drive),
            "lights": [
                {"lines": signal.lines, "colours": scene.lights[signal.id]}
                for signal in scene.signals.values()
                if signal.is_light
            ],
            "min_ttc": self._closest(safety.min_ttc_s),
            "min_gap": self._closest(safety.min_gap_m),
            "near_misses": list(map(self._closest, safety.near_misses)),
            "causes": [self._cause(cause) for cause in self.causes],
            "findings": [finding.model_dump() for finding in self.audit.findings] if self.audit else [],
            "is_unread": self.is_unread,
        }

    def _closest(self, closest: Closest | None) -> Json | None:
        if not closest:
            return None
        body = self.drive.scene.bodies.get(closest.other_id or 0)
        return {**closest._asdict(), "other": body.label if body else "scenery"}

    def _cause(self, cause: Cause) -> Json:
        collision = None if cause.incident is None else self.safety.collisions.get(cause.incident)
        return {
            **cause.model_dump(),
            "title": STAGES[cause.stage],
            "at_fault": collision and collision.is_at_fault,
        }


def review_of(folder: RunFolder, route: RouteLog) -> Review | None:
    """None if the drive's log has no scene."""
    if not (drive := logged_drive(folder, route)):
        return None
    safety, audit = safety_of(drive), read(DriveAudit, route.folder / AUDIT)
    causes = audit.causes if audit else causes_of(Evidence(Surroundings(drive), {}), safety)
    return Review(drive, safety, causes, audit)


def _tracks(drive: LoggedDrive) -> list[Json]:
    """Each spell that an actor spent near the ego, as rows of the frame, x, y and yaw."""
    scene = drive.scene
    rows = np.flatnonzero(scene.frames <= drive.last)
    rows = rows[abs(scene.boxes[rows, :2] @ (1, 1j) - drive.places_m[scene.frames[rows]]) < DRAWN_RANGE_M]
    rows = rows[np.argsort(scene.ids[rows], kind="stable")]
    breaks = np.flatnonzero((np.diff(scene.ids[rows]) != 0) | (np.diff(scene.frames[rows]) != 1)) + 1
    tracks = []
    for spell in np.split(rows, breaks) if len(rows) else ():
        spell = np.r_[spell[:-1:POSE_EVERY], spell[-1]]
        poses = np.c_[scene.boxes[spell, :2], np.unwrap(scene.boxes[spell, 6])].round(2)
        moves = np.diff(poses, axis=0).any(axis=1)
        are_kept = np.r_[True, moves] | np.r_[moves, True]
        body = scene.bodies[int(scene.ids[spell[0]])]
        tracks.append(
            {
                "id": body.id,
                "label": body.label,
                "kind": KINDS.get(body.label, "obstacle"),
                "half_extent_m": body.half_extent_m[:2],
                "frames": scene.frames[spell][are_kept].tolist(),
                "poses": poses[are_kept].tolist(),
            }
        )
    return tracks
