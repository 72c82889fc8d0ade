"""`probe`: does the verdict move when it should not?"""

from mlflow_judgekit.workflows.probe import view
from mlflow_judgekit.workflows.probe.result import Probing
from mlflow_judgekit.workflows.probe.run import probe

__all__ = ["Probing", "probe", "view"]
