"""`evaluate`. One judge's result and view are in study/evaluation/, since other verbs use them."""

from mlflow_judgekit.workflows.evaluate import view
from mlflow_judgekit.workflows.evaluate.result import Evaluations
from mlflow_judgekit.workflows.evaluate.run import evaluate

__all__ = ["Evaluations", "evaluate", "view"]
