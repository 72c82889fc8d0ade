"""Times the verbs that write to a tracking server, beside the least that the server needs.

MLflow takes one request for each new trace and each feedback. "Bare requests" sends only those,
as small as they can be, from a client that does nothing else.
"""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.common import fresh_store, parser, print_table
from benchmarks.runner_common import in_new_process
from benchmarks.verbs import HERE, WORKERS, default_server, start_endpoint, time_verbs

TRACES = "/api/3.0/mlflow/traces"
HEADERS = {"Content-Type": "application/json"}
LABEL = {"assessment_name": "tone", "source": {"source_type": "HUMAN"}, "feedback": {"value": True}}


def new_trace(trace_id):
    location = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
    info = {"trace_id": trace_id, "trace_location": location, "state": "OK", "assessments": [LABEL]}
    return TRACES, {"trace": {"trace_info": info}}


def new_feedback(trace_id):
    return f"{TRACES}/{trace_id}/assessments", {"assessment": LABEL}


def seconds_to_post(url, requests):
    def post_all(share):
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        for route, body in share:
            connection.request("POST", route, json.dumps(body), HEADERS)
            reply = connection.getresponse()
            text = reply.read()
            assert reply.status == 200, text

    started = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(post_all, (requests[start::WORKERS] for start in range(WORKERS))))
    return time.perf_counter() - started


def bare_requests(size):
    """Return the seconds that each verb's one request a trace takes alone."""
    ids = [f"tr-{number + 1:032x}" for number in range(size)]
    with fresh_store() as folder, default_server(folder) as url:
        requests = {"labels import": new_trace, "evaluate": new_feedback}
        return {verb: seconds_to_post(url, list(map(make, ids))) for verb, make in requests.items()}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("against", help="a checkout of an earlier version")
    options = arguments.parse_args()
    size = 200 if options.quick else 10_000
    start_endpoint()
    job = "rows", size, "python server", ["labels import", "evaluate", "score"]
    before = in_new_process(time_verbs, str(Path(options.against).resolve()), *job)
    now = in_new_process(time_verbs, HERE, *job)
    bare = in_new_process(bare_requests, size)
    rows = [
        [
            *(verb, f"{before[verb].seconds:.1f}", f"{cost.seconds:.1f}"),
            f"{cost.seconds / before[verb].seconds:.2f}",
            f"{bare[verb] / before[verb].seconds:.2f}" if verb in bare else "–",
            f"{cost.server_cpu / cost.cpu:.0%}",
        ]
        for verb, cost in now.items()
    ]
    columns = ["Seconds before", "Seconds now", "Ratio", "Bare requests' ratio", "Server's CPU"]
    print_table([f"{size:,} rows", *columns], rows)


if __name__ == "__main__":
    main()
