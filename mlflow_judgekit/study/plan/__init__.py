"""The price of a verb, before it makes any call."""

from mlflow_judgekit.study.plan import view
from mlflow_judgekit.study.plan.result import Plan
from mlflow_judgekit.study.plan.run import plan_of, with_dry_run

__all__ = ["Plan", "plan_of", "view", "with_dry_run"]
