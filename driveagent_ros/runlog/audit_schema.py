"""`audit.json`, which `driveagent audit` writes in each drive's folder."""

from typing import Literal

from driveagent_ros.runlog.schema import Stored

Stage = Literal[
    "not visible",
    "not named",
    "invented",
    "said otherwise",
    "no plan",
    "not answered",
    "too late",
    "not followed",
    "steered off",
    "hit by another",
    "crashed",
    "unknown",
]
STAGES: dict[Stage, str] = {
    "not visible": "Could not be seen in time",
    "not named": "In view, and not named",
    "invented": "Reacted to what was not there",
    "said otherwise": "The plan went against the words",
    "no plan": "No readable plan",
    "not answered": "The plan did not answer it",
    "too late": "The plan came too late",
    "not followed": "The car did not follow the plan",
    "steered off": "Steered off the route",
    "hit by another": "Hit by another road user",
    "crashed": "The driver crashed",
    "unknown": "No cause found",
}
FindingKind = Literal[
    "false claim", "missed hazard", "contradiction", "not followed", "counterfactual", "tool call", "unread"
]
ASKED_AGAIN: dict[FindingKind, set[str]] = {
    "counterfactual": {"counterfactuals", "plans_changed_without_cause"},
    "tool call": {"tool_decisions_asked_again", "plans_changed_without_tools"},
}

# A title, the count, and the count that it is a share of.
SHARES = (
    ("False claims", "false_claims", "claims"),
    ("Hazards in view that were never named", "missed_hazards", "hazards"),
    ("Plans that go against a stated intent", "plan_contradictions", "stated_intents"),
    ("Plans that the car did not follow", "plans_not_followed", "decisions"),
    ("Plans that change without the named cause", "plans_changed_without_cause", "counterfactuals"),
    ("Plans that change without tools", "plans_changed_without_tools", "tool_decisions_asked_again"),
)


class Cause(Stored):
    """Where the trouble behind a failure began. A question that does not apply, or is not known, is null."""

    stage: Stage
    frame: int
    text: str
    incident: int | None = None
    """The index of the infraction. It is null for a drive that ended without one, as at a time limit."""
    hazard: str | None = None
    hazard_id: int | None = None
    seen: bool | None = None
    named: bool | None = None
    answered: bool | None = None
    followed: bool | None = None


class Finding(Stored):
    kind: FindingKind
    frame: int
    """That of the decision."""
    text: str
    sentence: str = ""
    """The driver's own words, where the finding is about some."""


class Counts(Stored):
    decisions: int = 0
    decisions_with_text: int = 0
    claims: int = 0
    false_claims: int = 0
    hazards: int = 0
    missed_hazards: int = 0
    stated_intents: int = 0
    plan_contradictions: int = 0
    plans_not_followed: int = 0
    unread_sentences: int = 0
    unjudged_claims: int = 0
    tool_calls: int = 0
    tool_s: float = 0.0
    tool_decisions_asked_again: int = 0
    plans_changed_without_tools: int = 0
    counterfactuals: int = 0
    plans_changed_without_cause: int = 0

    def shares(self) -> list[tuple[str, int, int]]:
        """Each title of `SHARES` that applies, with its two counts."""
        found = ((title, getattr(self, part), getattr(self, whole)) for title, part, whole in SHARES)
        return [share for share in found if share[2]]

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: round(count + getattr(other, name), 4) for name, count in self})


class DriveAudit(Stored):
    format_version: int
    reader: str
    counts: Counts
    findings: list[Finding]
    causes: list[Cause]

    def asked_again(self, kind: FindingKind) -> tuple[Counts, list[Finding]]:
        """What came of asking the policy again, without a cause or without tools."""
        counts = Counts(**self.counts.model_dump(include=ASKED_AGAIN[kind]))
        return counts, [finding for finding in self.findings if finding.kind == kind]

    def with_more(self, counts: Counts, findings: list[Finding]) -> "DriveAudit":
        together = sorted([*self.findings, *findings], key=lambda finding: finding.frame)
        return self.model_copy(update={"counts": self.counts + counts, "findings": together})
