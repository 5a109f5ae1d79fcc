"""The answer's tags in DriveAgent-R1's two dialects: the paper's, and the training repository's."""

from driveagent_ros.core.messages import Mode

SECTIONS = ("description", "reasoning", "prediction")
CALL_END = "</call_tool>"
PLAN_END = "</meta actions>"
TRAJECTORY_END = "</trajectory>"
TAGS: dict[str, dict[Mode, str]] = {
    "paper": {"text": "think_text", "tool": "think_tool"},
    "repository": {"text": "think_no_tools", "tool": "think_with_tools"},
}
MODES: dict[str, Mode] = {tag: mode for tags in TAGS.values() for mode, tag in tags.items()}
MODES["think_tools"] = "tool"  # The paper has this once.
