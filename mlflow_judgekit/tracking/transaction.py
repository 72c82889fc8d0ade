"""Many writes in one commit. SQLite waits for the disk at each, longer than a write takes."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.tracing.client import TracingClient


def is_sqlite(client: TracingClient) -> bool:
    return bool(client.tracking_uri.startswith("sqlite"))


def write_together(client: TracingClient, writes: Iterable[Callable[[Any], object]]) -> None:
    """Call each of `writes` with the SQLite store, and keep either all of them or none."""
    shared = client.store
    # A second store on the same database, so that the user's own calls keep their own sessions.
    own = type(shared)(shared.db_uri, shared.artifact_root_uri)
    with shared.ManagedSessionMaker(read_only=False) as session:
        own.ManagedSessionMaker = lambda **_: nullcontext(session)
        transaction = session.get_transaction()
        for write in writes:
            write(own)
            session.flush()
            session.expunge_all()
            # MLflow rolls back on meeting a trace that exists, which undoes those before it too.
            if session.get_transaction() is not transaction:
                raise MlflowException(
                    "A trace was stored meanwhile, perhaps by another import of this file. "
                    "Run the import again"
                )
