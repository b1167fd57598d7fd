"""Which subsets of the experts are trained, and the job that trains each."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from bayes_shaping.posteriors.base import WithPrior
from bayes_shaping.training.job import Job

Subset = frozenset[str]
Pair = tuple[Subset, Subset]  # with some advice, and without it
NONE: Subset = frozenset()
JOBS = "jobs"


def subsets(names: list[str]) -> list[Subset]:
    """All the experts, none, each alone, and all but each: at most 2n + 2, and every subset of up to three."""
    everyone = frozenset(names)
    alone = [frozenset([name]) for name in names]
    return list(dict.fromkeys([everyone, NONE, *alone, *(everyone - one for one in alone)]))


def pairs(name: str, trained: list[Subset]) -> list[Pair]:
    """The subsets that differ in this expert alone. Each other expert is in half of the pairs.

    A fractional factorial has as few subsets, but it would credit a useless expert with the overlap of others.
    """
    known = set(trained)
    sizes = {len(subset) for subset in trained}  # which spares making a set for most subsets of many experts
    having = [subset for subset in trained if name in subset and len(subset) - 1 in sizes]
    return [(subset, subset - {name}) for subset in having if subset - {name} in known]


def with_experts(job: Job, subset: Subset) -> Job:
    """The same job with fewer experts. Those that are left keep their order and their priors."""
    experts = {name: expert for name, expert in job.expert.items() if name in subset}
    posterior = job.posterior
    if isinstance(posterior, WithPrior) and isinstance(posterior.prior, list | dict):
        priors = dict(zip(job.expert, posterior.prior_for(list(job.expert)).tolist(), strict=True))
        posterior = posterior.model_copy(update={"prior": [priors[name] for name in experts]})
    return job.model_copy(update={"expert": experts, "posterior": posterior})


@dataclass(frozen=True)
class Batch:
    """One subset on some seeds, which is one ordinary job."""

    subset: Subset
    seeds: range

    def job(self, whole: Job) -> Job:
        return with_experts(whole, self.subset).model_copy(update={"seed": self.seeds[0], "runs": len(self.seeds)})

    def folder(self) -> Path:
        names = sorted(self.subset)
        label = re.sub(r"[^\w+]+", "_", "+".join(names), flags=re.ASCII)[:60] or "no_advice"
        checksum = zlib.crc32(repr(names).encode())  # different names may have the same label
        return Path(JOBS, f"{label}-{checksum:08x}", f"seeds_{self.seeds[0]}-{self.seeds[-1]}")
