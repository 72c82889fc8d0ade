"""The result of choosing a cascade, which is also the scorer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mlflow.genai.scorers import Scorer
from pydantic import PrivateAttr

from mlflow_judgekit import stats
from mlflow_judgekit.calling.cascade import CascadeScorer
from mlflow_judgekit.calling.cascade_file import Rule
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.table import missing_in
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.report.document import Document
from mlflow_judgekit.report.result import Rendered, Result
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.study.evidence import Evidence
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.cascade.fitting import CHEAP, STRONG, Fit, too_few_labels

if TYPE_CHECKING:
    import pandas as pd

_SAVING_UNKNOWN = Message("It is unknown for one of the judges, or the strong judge takes none.")
# A cascade that may lose more kappa than these is not worth advising.
_LOOSER_LOSSES = (0.05, 0.1)
_NOT_MEASURED = Message("The judges were not called, since there are too few labels.")


@dataclass(frozen=True)
class Answer(Record):
    """What people and both judges said about one case."""

    id: str
    human: Value | None
    cheap: Value | None
    sureness: float | None
    strong: Value | None
    # "cheap" or "strong", under a threshold that was chosen without this case.
    answered_by: str


@dataclass(frozen=True, kw_only=True, repr=False)
class CascadeFigures(Result):
    """Each case is judged under a threshold that was chosen without it."""

    name: str
    n: int
    # Chosen on all n cases. None passes everything on, and `reason` says why.
    threshold: float | None
    reason: str
    labels_needed: int | None
    votes: int
    max_loss: float
    # What the figures rest on. docs/evidence.md lists the values.
    basis: str
    # Which kappa every figure here is: "kappa", or "kappa_weighted" on a scale of integers.
    measure: stats.Measure
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    strong_kappa: float | None
    cheap_kappa: float | None
    # The cascade's kappa less the strong judge's, with a 90% interval.
    kappa_delta: float | None
    delta_low: float | None
    delta_high: float | None
    fixed: int
    broken: int
    passed_on: float
    # The shares saved: of strong calls, then of cost and of time, net of the cheap judge's.
    saving: float
    cost_saving: float | None
    time_saving: float | None
    cheap: JudgeInfo
    strong: JudgeInfo
    left_out: Sequence[Skipped]
    missing_verdicts: Sequence[MissingVerdicts]
    undefined: Mapping[str, str]
    run_id: str
    url: str | None
    # The agreement with people of "strong", "cheap" and "cascade".
    sides: Mapping[str, stats.Agreement] = field(metadata=UNLISTED)
    answers: Rows[Answer] = field(metadata=UNLISTED)
    was_asked: bool = field(metadata=UNLISTED)
    # The steps on the strong judge and these labels.
    steps: NextSteps = field(metadata=UNLISTED)
    # The arguments, of "cheap" and "strong", that `load_cascade` must be given again.
    unsaved: Sequence[str] = field(metadata=UNLISTED)
    # With too few labels: a larger `max_loss` for which they would do, if one is sensible.
    looser_max_loss: float | None = field(metadata=UNLISTED)


def figures_of(
    found: Fit,
    rule: Rule,
    evidence: Evidence,
    max_loss: float,
    run: Run,
    steps: NextSteps,
    unsaved: Sequence[str],
) -> CascadeFigures:
    table, change, measure = found.table, found.comparison, found.comparison.measure
    strong, both = change.baseline, change.candidate
    cheap = stats.agreement(table.human, [found.cheap], scale=table.scale, groups=table.groups)
    figures: dict[str, Any] = {
        **dict(zip(("kappa", "kappa_low", "kappa_high"), both.decisive, strict=True)),
        **{key: change[key] for key in ("kappa_delta", "delta_low", "delta_high")},
        "strong_kappa": strong.decisive.value,
        "cheap_kappa": cheap.decisive.value,
        "cost_saving": _saving("cost", found),
        "time_saving": _saving("seconds", found),
    }
    if found.threshold is None and change.kappa_delta is not None:
        # This cascade is the strong judge itself, so the difference is certain.
        figures |= {"delta_low": 0.0, "delta_high": 0.0}
    reasons = {
        **change.undefined,
        **{f"kappa{end}": both.undefined.get(measure + end, "") for end in ("", "_low", "_high")},
        "strong_kappa": strong.undefined.get(measure, ""),
        "cheap_kappa": cheap.undefined.get(measure, ""),
        **dict.fromkeys(("cost_saving", "time_saving"), _SAVING_UNKNOWN),
    }
    was_asked = any(column.verdicts for column in table.columns)
    if not was_asked:
        reasons = dict.fromkeys(reasons, _NOT_MEASURED)
    rows = zip(table.cases, table.human, found.cheap, found.sureness, found.strong, strict=True)
    return CascadeFigures(
        **figures,
        name=rule.name,
        n=both.n,
        threshold=found.threshold,
        reason=found.reason,
        labels_needed=found.labels_needed,
        votes=rule.votes,
        max_loss=max_loss,
        basis=evidence.basis,
        measure=measure,
        fixed=change.fixed,
        broken=change.broken,
        passed_on=1 - found.saving,
        saving=found.saving,
        cheap=table.columns[CHEAP].judge,
        strong=table.columns[STRONG].judge,
        missing_verdicts=missing_in(table),
        left_out=evidence.left_out,
        undefined={key: why for key, why in reasons.items() if figures.get(key, 0) is None},
        run_id=run.id,
        url=run_url(run.experiment_id, run.id),
        was_asked=was_asked,
        steps=steps,
        unsaved=unsaved,
        looser_max_loss=_looser_max_loss(found, max_loss) if found.labels_needed else None,
        sides={"strong": strong, "cheap": cheap, "cascade": both},
        answers=Rows(
            Answer(
                case.id, label, quick, sure, slow, "cheap" if row in found.answered else "strong"
            )
            for row, (case, label, quick, sure, slow) in enumerate(rows)
        ),
    )


def _looser_max_loss(found: Fit, max_loss: float) -> float | None:
    answered = [row for row, verdict in enumerate(found.strong) if verdict is not None]
    # Where the labels are too few from the start, no judge is asked.
    rows = answered or range(len(found.table.cases))
    looser = (loss for loss in _LOOSER_LOSSES if loss > max_loss)
    # The fewest labels that allow a loss can choose a threshold, but cannot yet prove it.
    return next((loss for loss in looser if not too_few_labels(found.table, loss / 2, rows)), None)


def _saving(what: str, found: Fit) -> float | None:
    """Return the share of the strong judge's cost or seconds that is saved, net of the cheap's."""

    def total(verdicts: list[Verdict]) -> float | None:
        parts = [getattr(verdict, what) for verdict in verdicts if verdict.error is None]
        return None if None in parts else sum(parts)

    if found.threshold is None:
        return 0.0
    table = found.table
    strong = [table.verdicts(case, STRONG)[0] for case in table.cases]
    cheap = [verdict for case in table.cases for verdict in table.verdicts(case, CHEAP)]
    passed_on = [verdict for row, verdict in enumerate(strong) if row not in found.answered]
    alone, both = total(strong), total([*cheap, *passed_on])
    return 1 - both / alone if alone and both is not None else None


class Cascade(Rendered, CascadeScorer):
    """A scorer that also has the keys of `CascadeFigures`, and shows as their report."""

    _figures: CascadeFigures = PrivateAttr()

    def __init__(self, cheap: Scorer, strong: Scorer, rule: Rule, figures: CascadeFigures) -> None:
        super().__init__(cheap, strong, rule)
        self._figures = figures

    @property
    def figures(self) -> CascadeFigures:
        return self._figures

    @property
    def scorer(self) -> CascadeScorer:
        return self

    def document(self) -> Document:
        return self._figures.document()

    def to_dict(self) -> dict[str, Any]:
        return self._figures.to_dict()

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each case: its label, both verdicts, and which judge answered."""
        return self._figures.answers.to_frame()

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __contains__(self, key: object) -> bool:
        return key in self._figures

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in CascadeFigures.__dataclass_fields__:
                return self._figures[name]
            return super().__getattr__(name)
