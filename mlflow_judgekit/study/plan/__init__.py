"""The price of a verb, before it makes any call."""

from mlflow_judgekit.study.plan import view
from mlflow_judgekit.study.plan.result import Plan
from mlflow_judgekit.study.plan.run import model_verb, plan_of

__all__ = ["Plan", "model_verb", "plan_of", "view"]
