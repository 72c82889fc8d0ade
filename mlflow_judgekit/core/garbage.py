"""Keeps Python's garbage collector from walking all of MLflow's objects again and again."""

import contextlib
import gc
from collections.abc import Iterator

# The new objects that start a collection. Python's own threshold is 700 to 2,000.
THRESHOLD = 100_000


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Collect less often inside the block, and then restore the user's setting.

    Thousands of cases, or hundreds of calls in flight, are enough objects to start full
    collections. Each of those stops every thread for some tenths of a second.
    """
    before = gc.get_threshold()
    # Zero means that collection is off, and a high threshold may be an enclosing block's.
    if not 0 < before[0] < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
