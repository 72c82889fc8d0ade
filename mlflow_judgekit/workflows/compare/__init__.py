"""`compare`: which judge agrees with people best, and which is cheapest for it?"""

from mlflow_judgekit.workflows.compare import view
from mlflow_judgekit.workflows.compare.result import RankedPair, Ranking
from mlflow_judgekit.workflows.compare.run import compare

__all__ = ["RankedPair", "Ranking", "compare", "view"]
