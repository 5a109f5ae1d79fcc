"""The fleets that `driveagent team --transport` chooses between."""

from driveagent_ros.harness.fleet import Fleet

FLEETS = {"direct": Fleet}
