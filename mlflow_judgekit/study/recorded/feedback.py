"""Which of a trace's feedback is a judge's own, and what it says about the judge that gave it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from mlflow.entities import Feedback

from mlflow_judgekit.calling.threads import verdict_in
from mlflow_judgekit.core import missing
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.labels.assessments import SCORER_DIGEST, SCORER_VERSION, is_verdict
from mlflow_judgekit.tracking.location import on_databricks

# Further keys of MLflow's in a feedback's metadata.
_SCORER = "mlflow.assessment.scorerName"
_EXPERIMENT = "mlflow.assessment.scorerExperimentId"
_PROMPT = "guideline"
# A workspace may stamp a new feedback with its own clock, which is no edit.
_CLOCK_SLACK_MS = 60_000


@dataclass(frozen=True)
class Provenance:
    """What is known of the judge behind a feedback. None is unknown."""

    scorer: str | None = None
    version: int | None = None
    # MLflow's digest of the judge's definition, which is not ours.
    digest: str | None = None
    prompt: str | None = None
    model: str | None = None
    # Whether a model or code gave the verdict. A failed call does not say.
    by_model: bool | None = None

    def contradicts(self, other: "Provenance") -> bool:
        return any(None not in pair and pair[0] != pair[1] for pair in self._beside(other))

    def implies(self, other: "Provenance") -> bool:
        """Tell whether the other says nothing that this one does not."""
        return all(theirs in (None, ours) for ours, theirs in self._beside(other))

    def _beside(self, other: "Provenance") -> Iterable[tuple[object, object]]:
        return zip(vars(self).values(), vars(other).values(), strict=True)


def given_by_a_judge(assessments: Iterable[Any], name: str) -> list[Feedback]:
    """Return the judges' feedback of this name, oldest first, with any that people overrode."""
    named = (found for found in assessments if found.name == name and is_verdict(found))
    return sorted(named, key=lambda found: found.create_time_ms or 0)


def provenance_of(feedback: Feedback, experiment_id: str) -> Provenance:
    metadata, source = feedback.metadata or {}, feedback.source
    number = str(metadata.get(SCORER_VERSION, ""))
    # Each experiment numbers its own judges.
    is_numbered = number.isdecimal() and metadata.get(_EXPERIMENT, experiment_id) == experiment_id
    return Provenance(
        scorer=metadata.get(_SCORER),
        version=int(number) if is_numbered else None,
        digest=metadata.get(SCORER_DIGEST),
        prompt=metadata.get(_PROMPT),
        model=source.source_id if ":/" in (source.source_id or "") else None,
        by_model=None if feedback.error else source.source_type == "LLM_JUDGE",
    )


def verdict_of(feedback: Feedback) -> Verdict:
    if error := feedback.error:
        said = f"{error.error_code}: {error.error_message}"
        return Verdict(error=said, cause=missing.OTHER, recorded=True)
    if _was_edited(feedback):
        # People edit the wrong ones, so leaving these out would flatter the judge.
        return no_verdict(missing.EDITED)
    if feedback.value is None:
        return no_verdict(missing.EMPTY)
    return replace(verdict_in([feedback]), recorded=True)


def no_verdict(cause: str) -> Verdict:
    return Verdict(error=missing.NAMES[cause], cause=cause, recorded=True)


def _was_edited(feedback: Feedback) -> bool:
    """An edit in place keeps the judge as the source. Being overridden is no edit."""
    delay = (feedback.last_update_time_ms or 0) - (feedback.create_time_ms or 0)
    if delay <= 0 or feedback.valid is False:
        return False
    return delay > _CLOCK_SLACK_MS or not on_databricks()
