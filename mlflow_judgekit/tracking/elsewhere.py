"""Where else to look when the active experiment is empty: a common first mistake."""

import mlflow

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.tracking.location import on_databricks, without_credentials
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

_MOST_NAMED = 5


@store_errors()
def where_else_to_look() -> Message:
    """Name the store's other experiments or, if it has none, the store itself."""
    if on_databricks():
        # A workspace has too many experiments to list, and most are other people's.
        return Message("If it is in another experiment, set MLFLOW_EXPERIMENT_NAME.")
    active = active_experiment_id()
    newest = mlflow.search_experiments(max_results=_MOST_NAMED + 1, order_by=["creation_time DESC"])
    others = [found.name for found in newest if found.experiment_id != active][:_MOST_NAMED]
    if others:
        return Message(
            "If it is in another experiment, such as {names}, set MLFLOW_EXPERIMENT_NAME.",
            names=", ".join(map(repr, others)),
        )
    return Message(
        "The store is {store}. If you meant another, change folder or set MLFLOW_TRACKING_URI.",
        store=without_credentials(mlflow.get_tracking_uri()),
    )
