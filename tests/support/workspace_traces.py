"""A loopback stand-in for a Databricks workspace's traces and review queues.

It speaks the wire format that MLflow's own client sends. It is no evidence of how a real
workspace behaves: it ignores search filters, and it knows nothing of permissions.
"""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

CATALOG = "main.app.traces"
MISSING = 404, {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "Not there."}
_QUEUES = "/api/2.0/managed-evals/"
_COLLECTIONS = {
    "reviewQuestions": "review_questions",
    "reviewQueues": "review_queues",
    "items": "review_queue_items",
    "members": "review_queue_members",
}


class Workspace:
    def __init__(self, artifacts, *, catalog):
        self.artifacts, self.catalog = artifacts, catalog
        self.infos, self.spans, self.resources, self.paths = {}, {}, {}, []

    def __enter__(self):
        workspace = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                data = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                try:
                    reply = workspace.route(self.command, urlsplit(self.path), data)
                except Exception as error:
                    # The client would retry a dropped connection for many minutes.
                    reply = 400, {"error_code": "BAD_REQUEST", "message": f"{self.path} {error!r}"}
                status, body = reply if isinstance(reply, tuple) else (200, reply)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_GET = do_POST = do_PATCH = do_HEAD = answer

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def route(self, method, url, data):
        path = unquote(url.path)
        self.paths.append(path)
        if path.endswith("/otel/v1/traces"):
            for span in (
                ExportTraceServiceRequest.FromString(data).resource_spans[0].scope_spans[0].spans
            ):
                self.spans[span.trace_id.hex()] = [MessageToDict(span)]
            return {}
        body = json.loads(data or "{}")
        if path.startswith(_QUEUES) and "/review" in path:
            return self.queues(method, path.removeprefix(_QUEUES), body)
        if "/mlflow/traces" in path:
            return self.traces(method, path, body, parse_qs(url.query))
        if path.endswith("/experiments/get"):
            tags = {"DestinationPath": CATALOG, "SpanStorageTable": f"{CATALOG}_otel_spans"}
            listed = [
                {"key": f"mlflow.experiment.databricksTrace{k}", "value": v}
                for k, v in tags.items()
            ]
            found = {"experiment_id": "7", "name": "/judges", "lifecycle_stage": "active"}
            return {"experiment": found | {"tags": listed if self.catalog else []}}
        return {} if path == "/.well-known/databricks-config" else MISSING

    def traces(self, method, path, body, query):
        if path.endswith("/search-long-running"):
            if "feedback." in body.get("filter", ""):
                return 400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "Not supported."}
            self.searched = body["locations"]
            return {"done": True, "response": {"trace_infos": list(self.infos.values())}}
        if path.endswith("/batchGet"):
            assert len(query["trace_ids"]) <= 10
            ids = [key for key in query["trace_ids"] if key in self.spans]
            return {"traces": [{"trace_info": self.infos[k], "spans": self.spans[k]} for k in ids]}
        if method == "POST" and path.endswith(("/info", "/traces")):
            return self.create(body)
        info = self.infos.get(re.search(r"/((?:tr-)?\w{32})(/\w+)?$", path)[1])
        if info is None:
            return MISSING
        if path.endswith("/tags"):
            info["tags"][body["key"]] = body["value"]
            return {}
        if path.endswith("/assessments"):
            new = body.get("assessment", body) | {"assessment_id": uuid.uuid4().hex}
            for earlier in info.setdefault("assessments", []):
                if earlier["assessment_id"] == new.get("overrides"):
                    earlier["valid"] = False
            info["assessments"].append(new)
            return new if self.catalog else {"assessment": new}
        return {"trace": {"trace_info": info}}

    def create(self, body):
        info = body if self.catalog else body["trace"]["trace_info"]
        for assessment in info.get("assessments", ()):
            assessment["assessment_id"] = uuid.uuid4().hex
        # A workspace hands out a cloud address here.
        info["tags"]["mlflow.artifactLocation"] = (self.artifacts / info["trace_id"]).as_uri()
        self.infos[info["trace_id"]] = info
        return body

    def queues(self, method, path, body):
        parent, _, last = path.rpartition("/")
        kind = last.split(":")[0]
        if kind == "effectiveQuestions":
            return {
                "review_questions": [
                    self.resources[n] for n in self.resources[parent]["question_names"]
                ]
            }
        if method == "GET":
            found = [r for name, r in self.resources.items() if name.rpartition("/")[0] == path]
            return {_COLLECTIONS[kind]: found}

        def store(resource):
            name = f"{parent}/{kind}/{len(self.resources)}"
            return self.resources.setdefault(name, resource | {"name": name})

        if kind == "items":
            items = [
                request["review_queue_item"] | {"status": "PENDING"} for request in body["requests"]
            ]
            return {"review_queue_items": list(map(store, items))}
        return store(body)
