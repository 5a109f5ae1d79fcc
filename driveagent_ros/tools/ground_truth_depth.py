"""The depth tool's privileged provider, which reads the simulator's depth camera."""

from driveagent_ros.core.messages import ToolResult
from driveagent_ros.tools.depth import DepthTool, in_metres
from driveagent_ros.tools.tool import Job, ToolError


class SimulatorDepth(DepthTool):
    privileged = True
    provider = "simulator"

    def run(self, job: Job) -> ToolResult:
        if job.depth_m is None:
            raise ToolError("Depth is there for the current views only.")
        return in_metres(f"True depth of the {job.view} view.", job.depth_m)
