"""What results and runs say about a judge. `judges.identity` works it out."""

from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit.core.record import UNLISTED, Record


@dataclass(frozen=True)
class JudgeInfo(Record):
    name: str
    version: int | None
    digest: str
    model: str | None
    prompt: str | None = field(default=None, metadata=UNLISTED)
    # Safe to store: it holds no key, header or source code.
    definition: dict[str, Any] = field(default_factory=dict, metadata=UNLISTED)
    # Set where name and version would not tell the judges of one comparison apart.
    alias: str | None = field(default=None, metadata=UNLISTED)
    # Its version's page in MLflow. Never stored, since a deleted version's number is used again.
    url: str | None = field(default=None, metadata=UNLISTED, compare=False)

    @property
    def label(self) -> str:
        if self.alias:
            return self.alias
        return f"{self.name} v{self.version}" if self.version else f"{self.name} {self.digest[:6]}"
