"""Fetching large traces from a tracking server one at a time, as MLflow's UI does.

The batch call converts every value in every span to protobuf and back, on the server and again
here. The UI's route gives the stored JSON as it is, so it takes about as long for any trace.
"""

import json
from collections.abc import Sequence

from mlflow.entities import Trace, TraceData, TraceInfo
from mlflow.exceptions import MlflowException

from mlflow_judgekit.tracking.server import get_from_server

_ROUTE = "/ajax-api/2.0/mlflow/get-trace-artifact"
SIZE_STATS = "mlflow.trace.sizeStats"
# Converting this many values takes about as long as one more request.
_VALUES_PER_REQUEST = 150


def are_large(sample: Sequence[Trace]) -> bool:
    """Say whether traces like these are quicker to fetch one at a time."""
    values = sum(_count_values(span.attributes) for trace in sample for span in trace.data.spans)
    return values > _VALUES_PER_REQUEST * len(sample)


def _count_values(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count_values, inner))


def fetch_alone(info: TraceInfo) -> Trace | None:
    """Return the whole trace, or None if this route does not give it."""
    try:
        reply = get_from_server(_ROUTE, request_id=info.trace_id)
        if reply is None:
            return None
        # The server calls the reply plain text, which `reply.json()` would decode as Latin-1.
        data = TraceData.from_dict(json.loads(reply.content))
        # The UI also shows a trace whose spans are still arriving, and a judge must not see that.
        expected = json.loads(info.trace_metadata.get(SIZE_STATS, "{}")).get("num_spans", 1)
    except (MlflowException, ValueError):
        # A proxy may allow only the documented routes, and answer with a page of its own.
        return None
    return Trace(info, data) if len(data.spans) >= expected else None
