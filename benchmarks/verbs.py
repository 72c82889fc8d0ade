"""Times every verb through Python and the command, on SQLite and on a real MLflow server.

The scripted judge answers at once, so the times are our own and MLflow's. Each verb makes the
fewest repeats that it allows, and reuses no verdict; `compare` and `gate` take stored evaluations.
"""

import json
import multiprocessing
import os
import shlex
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.common import fresh_store, loopback, parser, print_table
from benchmarks.runner_common import in_new_process
from benchmarks.workloads import WORKLOADS, script
from testbed.endpoint import Endpoint
from testbed.server import mlflow_server

HERE = str(Path(__file__).parent.parent)
JUDGEKIT = str(Path(sys.executable).with_name("judgekit"))
WAYS = ("python sqlite", "command sqlite", "python server", "command server")
# As many as `mlflow server` starts by default.
WORKERS = 4
# These store what the other verbs read, so they run untimed if they are not chosen.
PREPARING = {
    "rows": ("judge create", "labels import"),
    "chats": ("judge create", "labels export"),
    "agents": ("judge create", "labels export"),
    "sessions": ("judge create", "labels import"),
}


class Cost(NamedTuple):
    seconds: float
    client_cpu: float
    server_cpu: float
    requests: int

    @property
    def cpu(self):
        return self.client_cpu + self.server_cpu


def spent_so_far(folder):
    """The client is this process and its finished commands. Its live children are the server."""
    server_cpu, log = 0, folder / "server.log"
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            server_cpu += sum(process.cpu_times()[:2])
    requests = log.read_bytes().count(b" HTTP/1.1") if log.exists() else 0
    return Cost(time.perf_counter(), sum(os.times()[:4]), server_cpu, requests)


@contextmanager
def default_server(folder):
    """Yield the address once every worker is up, so that no start-up is timed."""
    with mlflow_server(folder, workers=WORKERS) as url:
        while (folder / "server.log").read_text().count("startup complete") < WORKERS:
            time.sleep(0.2)
        yield url


def time_verbs(checkout, data, size, way, verbs):
    """Return the cost of each verb, in the version of the package that `checkout` holds."""
    sys.path.insert(0, checkout)
    os.environ["PYTHONPATH"] = checkout
    import mlflow

    import mlflow_judgekit as jk

    assert Path(jk.__file__).is_relative_to(checkout), f"{checkout} is no checkout of the package."
    with ExitStack() as stack:
        folder = stack.enter_context(fresh_store())
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        if "server" in way:
            mlflow.set_tracking_uri(stack.enter_context(default_server(folder)))
            mlflow.set_experiment("benchmark")
        database = folder / ("server.db" if "server" in way else "mlflow.db")
        costs, runs = {}, []
        for line, call in WORKLOADS[data](jk, size, runs, database):
            words = shlex.split(line)
            verb = " ".join(words[: 2 if words[0] in ("judge", "labels") else 1])
            if verbs and verb not in verbs:
                if verb in PREPARING[data]:
                    past_the_server(call, database)
                continue
            # An empty journal makes every verb pay for its own calls.
            os.environ["JUDGEKIT_HOME"] = str(folder / verb)
            before = spent_so_far(folder)
            result = run_command(words) if "command" in way else call()
            costs[verb] = Cost(*map(lambda now, then: now - then, spent_so_far(folder), before))
            progress = checkout, data, size, way, verb, *(f"{x:.1f}" for x in costs[verb])
            print(*progress, file=sys.stderr, flush=True)
            if verb == "evaluate" and (not verbs or {"compare", "gate"} & set(verbs)):
                runs.append(result["run_id"])
    return costs


def past_the_server(call, database):
    import mlflow

    uri = mlflow.get_tracking_uri()
    mlflow.set_tracking_uri(f"sqlite:///{database}")
    call()
    mlflow.set_tracking_uri(uri)


def run_command(words):
    done = subprocess.run([JUDGEKIT, *words, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def serve(pipe):
    def answer(call):
        endpoint.calls.clear()
        return script(call)

    with Endpoint(answer) as endpoint:
        pipe.send(endpoint.url)
        threading.Event().wait()


def start_endpoint():
    """Point the model clients at a scripted endpoint in a process of its own."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    loopback(ours.recv())


def start_up():
    def best(*command):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - started)
        return min(times)

    ours, theirs = best(JUDGEKIT, "--help"), best(sys.executable, "-c", "import mlflow")
    row = [f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"]
    print_table(["`judgekit --help`", "`import mlflow`", "Ratio"], [row])


def print_seconds(data, sizes, ways, found):
    rows = [
        [verb, *(" / ".join(f"{found[n, way][verb].seconds:.1f}" for n in sizes) for way in ways)]
        for verb in found[sizes[0], ways[0]]
    ]
    print_table([f"{data}: seconds at {' / '.join(f'{n:,}' for n in sizes)} traces", *ways], rows)


def print_change(title, before, after):
    def change(verb, measure, spec):
        old, new = getattr(before[verb], measure), getattr(after[verb], measure)
        return f"{old:{spec}} → {new:{spec}} ({new / old:.2f})" if old else "–"

    measures = {"seconds": ".1f", "client_cpu": ".1f", "cpu": ".1f", "requests": ","}
    rows = [[verb, *(change(verb, *each) for each in measures.items())] for verb in after]
    print_table([title, "Seconds", "Client CPU", "Client and server CPU", "Requests"], rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--size", type=int, action="append", help="traces; by default 1,000")
    arguments.add_argument("--way", choices=WAYS, action="append")
    arguments.add_argument("--data", choices=WORKLOADS, action="append")
    arguments.add_argument("--verb", action="append", help="such as score, or 'labels import'")
    arguments.add_argument(
        "--against", action="append", default=[], help="another checkout, to give ratios to"
    )
    options = arguments.parse_args()
    sizes = options.size or [100 if options.quick else 1000]
    start_endpoint()
    if not (options.verb or options.way):
        start_up()
    for data in options.data or WORKLOADS:
        # By default, only the rows are timed in all four ways, to keep the run short.
        found, ways = {}, options.way or (WAYS if data == "rows" else (WAYS[0], WAYS[-1]))
        for size, way in product(sizes, ways):
            job = data, size, way, options.verb
            found[size, way] = in_new_process(time_verbs, HERE, *job)
            for other in options.against:
                before = in_new_process(time_verbs, str(Path(other).resolve()), *job)
                print_change(f"{data}, {size:,}, {way}, since {other}", before, found[size, way])
        print_seconds(data, sizes, ways, found)


if __name__ == "__main__":
    main()
