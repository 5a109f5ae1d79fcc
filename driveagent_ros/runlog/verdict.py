"""What ScenarioRunner's criteria made of a drive. It is the `verdict` of the drive's record."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

PASSING = ("SUCCESS", "ACCEPTABLE")


class CriterionResult(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str
    status: str
    actual: str
    expected: str
    optional: bool = False
    time_s: float | None = None
    """When it was first not met. None if it is met."""

    @property
    def fails(self) -> bool:
        """Whether it fails the drive."""
        return not self.optional and self.status not in PASSING

    @property
    def in_words(self) -> str:
        optional = ", optional" if self.optional else ""
        return f"{self.name}: {self.status} (actual {self.actual}, expected {self.expected}{optional})"


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    result: Literal["SUCCESS", "ACCEPTABLE", "FAILURE", "TIMEOUT", "STOPPED"]
    """ScenarioRunner's four, and STOPPED for a drive that a flag or the driver's crash has ended."""
    ended_by: str
    criteria: list[CriterionResult]

    @classmethod
    def of(
        cls, criteria: Sequence[CriterionResult], ended_by: str, has_timed_out: bool, is_stopped: bool
    ) -> "Verdict":
        """The result follows from the criteria as it does in ScenarioRunner's `analyze_scenario`."""
        results = {
            "STOPPED": is_stopped,
            "FAILURE": any(each.fails for each in criteria),
            "TIMEOUT": has_timed_out,
            "ACCEPTABLE": any(each.status == "ACCEPTABLE" for each in criteria),
            "SUCCESS": True,
        }
        result = next(name for name, holds in results.items() if holds)
        return cls.model_validate({"result": result, "ended_by": ended_by, "criteria": criteria})

    @property
    def has_passed(self) -> bool:
        return self.result in PASSING

    @property
    def lines(self) -> list[str]:
        return [f"Verdict: {self.result}. Ended by: {self.ended_by}.", *(c.in_words for c in self.criteria)]
