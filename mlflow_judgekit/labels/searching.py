"""Finding the traces that hold labels of one name, or labels that were meant to bear it."""

from itertools import islice

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import RULING
from mlflow_judgekit.labels.assessments import label_hints
from mlflow_judgekit.labels.ranks import meant_name, stored_name
from mlflow_judgekit.labels.traces import PAGE, Selection, TraceStore


def search_labelled(store: TraceStore, name: str, selection: Selection) -> list[TraceInfo]:
    """Return the traces with feedback of this name, a ruling, a second look, or a near miss.

    A store that cannot filter by feedback gives other traces too.
    """
    found = {info.trace_id: info for info in store.search(selection, *label_hints(name))}
    is_filtered = all(any(a.name == name for a in info.assessments) for info in found.values())
    # A filter can name only one feedback, exactly as it is spelled.
    for other in _related_names(store, name) if is_filtered else ():
        found |= {info.trace_id: info for info in store.search(selection, *label_hints(other))}
    return list(found.values())


def _related_names(store: TraceStore, name: str) -> list[str]:
    names = None if store.on_databricks else store.client.assessment_names(store.locations)
    if names is None:
        newest = list(islice(store.search(Selection()), PAGE))
        names = {found.name for info in newest for found in info.assessments}
        if len(newest) == PAGE:
            # An older trace may have a ruling and no vote.
            names.add(stored_name(name, RULING))
    return sorted(other for other in names if other != name and meant_name(other, name))
