"""Reading back what was just written, where a store may be late with it or may have lost it."""

from collections.abc import Mapping

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.errors import StoreError
from mlflow_judgekit.labels.marks import IMPORTED
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.arrival import PATIENCE_VARIABLE, still_late
from mlflow_judgekit.tracking.server import OLDEST_SERVER, is_tracking_server


def confirm_stored(store: TraceStore, name: str, is_labelled: Mapping[str, bool]) -> None:
    """Return once these imported traces can be loaded, with their spans and their labels.

    `is_labelled` says, by trace id, whether the trace was written with a label of this name.
    """

    def readable(infos: list[TraceInfo]) -> list[str]:
        whole = [
            info
            for info in infos
            if not is_labelled[info.trace_id] or any(a.name == name for a in info.assessments)
        ]
        return [t.info.trace_id for t in store.with_spans(whole, wait=False) if t.data.spans]

    def searchable(ids: set[str]) -> list[str]:
        found = store.search(Selection(tags={IMPORTED: "true"}))
        return readable([info for info in found if info.trace_id in ids])

    if store.catalog and (late := still_late(is_labelled, searchable)):
        raise StoreError(
            "The traces were sent to Unity Catalog, but {late:,} of {total:,} cannot be read yet, "
            "so loading them now would give only a part. Wait a minute, then run this again: it "
            "adds no copies. {variable} sets how long it waits.",
            late=len(late),
            total=len(is_labelled),
            variable=PATIENCE_VARIABLE,
        )
    # A proxy may hide an old server's version. Such a server loses every trace, so one will do.
    if is_tracking_server() and is_labelled:
        key = max(is_labelled, key=is_labelled.__getitem__)
        if not readable(list(store.infos([key]).values())):
            raise StoreError(
                "The tracking server took the traces, but does not give back their text and "
                "labels. Servers before MLflow {oldest} lose them. Upgrade it, and run this again.",
                oldest=".".join(map(str, OLDEST_SERVER)),
            )
