"""How many cores there are, and how many threads a run may use."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController


def cores() -> int:
    from joblib import cpu_count  # allows for affinity and container limits

    return cpu_count()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Torch and BLAS round their sums differently on several threads, and a run must depend on its seed alone."""
    with contextlib.ExitStack() as cleanup:
        if torch := sys.modules.get("torch"):
            cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        cleanup.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        yield


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search takes longer than a short job, and only an import can add to what it finds."""
    return ThreadpoolController()
