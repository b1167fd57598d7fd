"""The largest inputs that are accepted. Larger ones are refused before any work is done."""

from pathlib import Path

from bayes_shaping.errors import InputError

EXPERTS = 2_000
ACTIONS = 10_000
RUNS = 100_000
ARRAY_BYTES = 2**31  # one table, network, replay memory or log
FILE_BYTES = 2**31  # results and saved agents
DEMONSTRATION_BYTES = 2**28


def check_size(what: str, numbers: int, remedy: str) -> None:
    """Refuse to allocate more than ARRAY_BYTES, at eight bytes a number."""
    if 8 * numbers > ARRAY_BYTES:
        size = f"{8 * numbers / 2**30:,.1f} GiB" if numbers < 2**50 else "more than a petabyte"
        raise InputError(f"{what} would take {size}, and the limit is {ARRAY_BYTES >> 30} GiB. {remedy}")


def check_file(path: Path, size: int | None = None, limit: int = FILE_BYTES) -> None:
    """`size` is that of the contents, for a compressed file."""
    if (path.stat().st_size if size is None else size) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20:,} MiB.")
