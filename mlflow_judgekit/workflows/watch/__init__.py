"""`watch`: has the judge drifted, or its traffic?"""

from mlflow_judgekit.workflows.watch import view
from mlflow_judgekit.workflows.watch.result import Watch
from mlflow_judgekit.workflows.watch.run import watch

__all__ = ["Watch", "view", "watch"]
