"""An evaluation: its run, result and report. `evaluate`, `compare`, `gate` and others make them."""

from mlflow_judgekit.study.evaluation.deciding import Decider, Evaluations
from mlflow_judgekit.study.evaluation.result import Evaluation, load_evaluation
from mlflow_judgekit.study.evaluation.run import (
    batches_for,
    evaluate_each,
    evaluate_samples,
)
from mlflow_judgekit.study.evaluation.sides import (
    Side,
    evaluations_of,
    is_run_id,
    labels_for,
    open_side,
    reused_in,
)

__all__ = [
    "Decider",
    "Evaluation",
    "Evaluations",
    "Side",
    "batches_for",
    "evaluate_each",
    "evaluate_samples",
    "evaluations_of",
    "is_run_id",
    "labels_for",
    "load_evaluation",
    "open_side",
    "reused_in",
]
