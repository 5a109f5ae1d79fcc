"""`--video`: a film of each route, one frame a tick, in the route's folder."""

from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import Colorspace

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.core.messages import Decision, EpisodeInfo
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.report.dashboard import SIZE_PX, Dashboard
from driveagent_ros.runlog.paths import VIDEO

# In fragments while it is written, so that a killed run's video plays; a plain MP4 once it is closed.
CONTAINER_OPTIONS = {"movflags": "hybrid_fragmented+frag_keyframe+empty_moov", "flush_packets": "1"}
# One thread and no look-ahead: nothing is left encoding while the policy's latency is measured.
ENCODER_OPTIONS = {
    "preset": "veryfast",
    "tune": "zerolatency",
    "threads": "1",
    "crf": "26",
    "g": str(TICKS_PER_S),
    "colorspace": "bt709",
    "color_primaries": "bt709",
    "color_trc": "bt709",
}


class VideoRecorder(EpisodeCallback):
    def __init__(self) -> None:
        self._container: OutputContainer | None = None

    def set_folder(self, route_folder: Path) -> None:
        # FFmpeg would take the start of a relative name with a colon in it for a protocol.
        self._path = route_folder.absolute() / VIDEO

    def begin(self, briefing: EpisodeInfo) -> None:
        self.close()
        self._container = av.open(str(self._path), "w", container_options=CONTAINER_OPTIONS)
        self._stream = self._container.add_stream("libx264", TICKS_PER_S, ENCODER_OPTIONS)
        self._stream.width, self._stream.height = SIZE_PX
        self._stream.pix_fmt = "yuv420p"
        self._dashboard = Dashboard(f"Route {briefing.route_id} in {briefing.town}", briefing.rig)
        self._decisions: dict[int | None, Decision] = {}

    def wants_views(self, frame: int) -> bool:
        return True

    def observe(self, record: StepRecord) -> None:
        assert self._container
        tick, control = record.frame.tick, record.control
        if record.decision:
            self._decisions[record.decision.frame] = record.decision
        oldest = control.plan_frame or 0
        self._decisions = {frame: kept for frame, kept in self._decisions.items() if kept.frame >= oldest}
        picture = self._dashboard.draw(
            record.frame.views,
            tick,
            control,
            self._decisions.get(control.plan_frame),
            max(record.incidents, key=lambda incident: incident.time_s, default=None),
        )
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)
        frame.pts = tick.frame
        self._container.mux(self._stream.encode(frame))

    def end(self, outcome: EpisodeResult) -> None:
        self.close()

    def close(self) -> None:
        """Finish the video of a route that did not reach its end, too."""
        if container := self._container:
            self._container = None
            with container:
                container.mux(self._stream.encode())
