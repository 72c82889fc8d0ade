"""The stand-in workspace's review queues. It knows nothing of permissions."""

import itertools

import flask

_COLLECTIONS = {
    "reviewQuestions": "review_questions",
    "reviewQueues": "review_queues",
    "items": "review_queue_items",
    "members": "review_queue_members",
}


class ReviewQueues:
    def __init__(self, app, prefix):
        # Questions, queues, members and items by name, oldest first.
        self.resources = {}
        self._ids = itertools.count()
        methods = ["GET", "POST", "PATCH", "DELETE"]
        app.route(f"{prefix}/<path:path>", methods=methods)(self.review)

    def review(self, path):
        if "/review" not in path:
            flask.abort(404)
        parent, _, last = path.rpartition("/")
        kind = last.split(":")[0]
        if kind == "effectiveQuestions":
            names = self.resources[parent]["question_names"]
            return {"review_questions": [self.resources[name] for name in names]}
        if flask.request.method == "GET":
            found = [r for name, r in self.resources.items() if name.rpartition("/")[0] == path]
            return {_COLLECTIONS[kind]: found}

        if flask.request.method == "DELETE":
            for name in [name for name in self.resources if f"{name}/".startswith(f"{path}/")]:
                del self.resources[name]
            return {}

        def store(resource):
            name = f"{parent}/{kind}/{next(self._ids)}"
            return self.resources.setdefault(name, resource | {"name": name})

        body = flask.request.json
        if flask.request.method == "PATCH":
            fields = flask.request.args["update_mask"].split(",")
            self.resources[path] |= {field: body[field] for field in fields}
            return self.resources[path]
        if kind == "items":
            items = [sent["review_queue_item"] | {"status": "PENDING"} for sent in body["requests"]]
            return {"review_queue_items": list(map(store, items))}
        return store(body)
