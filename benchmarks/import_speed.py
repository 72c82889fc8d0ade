"""Importing labelled rows into SQLite, beside `start_span` plus `log_feedback`."""

import argparse
import logging
import os
import tempfile
import time

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")

import mlflow
from mlflow.entities import AssessmentSource

from mlflow_judgekit.labels.importing import import_labels
from mlflow_judgekit.labels.loading import load_labels

# Without a flush this often, MLflow's queue overflows and traces are lost.
FLUSH_EVERY = 200


def make_rows(count):
    return [
        {
            "id": f"case-{n}",
            "inputs": f"Order {n} arrived {n % 40} days ago with the bag torn. Can I get a refund?",
            "outputs": f"I am sorry about order {n}. I have refunded {n % 90 + 10}00 yen in full.",
            "label": "fail" if n % 3 == 0 else "pass",
            "reason": "The refund is outside the 30 days." if n % 3 == 0 else None,
            "category": f"kind-{n % 5}",
        }
        for n in range(count)
    ]


def with_stock_mlflow(rows):
    source = AssessmentSource("HUMAN", "imported")
    for start in range(0, len(rows), FLUSH_EVERY):
        written = []
        for row in rows[start : start + FLUSH_EVERY]:
            with mlflow.start_span("case") as span:
                span.set_inputs(row["inputs"])
                span.set_outputs(row["outputs"])
                mlflow.update_current_trace(tags={"id": row["id"], "category": row["category"]})
            written.append((span.trace_id, row))
        mlflow.flush_trace_async_logging()
        for trace_id, row in written:
            mlflow.log_feedback(
                trace_id=trace_id,
                name="refund",
                value=row["label"],
                rationale=row["reason"],
                source=source,
            )


def timed(work, *args):
    start = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - start, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="300 rows, not 10,000")
    rows = make_rows(300 if parser.parse_args().quick else 10_000)
    logging.disable(logging.INFO)
    ways = {
        "`start_span` + `log_feedback`": with_stock_mlflow,
        "`import_labels`": lambda rows: import_labels(rows, "refund"),
    }
    print(
        "| Method | Rows | Traces stored | Labels loaded back | Import | Speed-up | `load_labels` |"
    )
    print("|---|---|---|---|---|---|---|")
    baseline = None
    for method, work in ways.items():
        with tempfile.TemporaryDirectory() as folder:
            mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
            experiment_id = mlflow.create_experiment("labels", f"{folder}/artifacts")
            mlflow.set_experiment(experiment_id=experiment_id)
            seconds, _ = timed(work, rows)
            baseline = baseline or seconds
            loading, labels = timed(load_labels, "refund")
            traces = mlflow.search_traces(return_type="list", include_spans=False)
            print(
                f"| {method} | {len(rows):,} | {len(traces):,} | {len(labels):,} | {seconds:.1f} s "
                f"| {baseline / seconds:.1f}× | {loading:.2f} s |"
            )


if __name__ == "__main__":
    main()
