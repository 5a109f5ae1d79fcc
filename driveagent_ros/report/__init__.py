"""Pages, plots and video from a run folder."""

from driveagent_ros.report.writer import write_report

__all__ = ["write_report"]
