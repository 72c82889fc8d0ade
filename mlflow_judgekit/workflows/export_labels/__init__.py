"""`export_labels`: write labels to a file, or unlabelled traces to a workbook to fill in."""

from mlflow_judgekit.workflows.export_labels import view
from mlflow_judgekit.workflows.export_labels.result import Export
from mlflow_judgekit.workflows.export_labels.run import export_labels

__all__ = ["Export", "export_labels", "view"]
