"""`bayes-shaping compare`: says whether the advice helps, and which of it to keep."""

import contextlib
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from bayes_shaping.commands.jobs import shown
from bayes_shaping.commands.launchers import Outcome, failures_of, is_in_process, launch, threads_for_each_job
from bayes_shaping.commands.overrides import job_of, tidy
from bayes_shaping.commands.reporting import EXPECTED, explain, short_warnings
from bayes_shaping.commands.train import COMMAND, prepare, run_hydra
from bayes_shaping.comparison import files
from bayes_shaping.comparison.design import JOBS, Batch, Subset, with_experts
from bayes_shaping.comparison.rounds import Budget
from bayes_shaping.comparison.running import Comparer
from bayes_shaping.comparison.tracking import log_comparison
from bayes_shaping.comparison.worker import Worker
from bayes_shaping.errors import InputError
from bayes_shaping.results.result import SUMMARY, job_folders, read_summary
from bayes_shaping.results.tracking import Logger
from bayes_shaping.settings.config import section
from bayes_shaping.training.job import Job

OWN_KEYS = ("minutes", "tolerance", "subset")  # those that train does not have


def main(arguments: list[str]) -> None:
    prepare(["bayes-shaping", "compare", *arguments])
    run_hydra("compare", task, tidy(arguments))


def run_comparison(sweeper: Any, arguments: list[str]) -> None:
    """Hydra calls this in place of a sweep, with a launcher."""
    config = sweeper.config
    directory = Path(sweeper.config.hydra.sweep.dir)
    for override in OverridesParser.create().parse_overrides(arguments):
        if override.is_sweep_override() or override.key_or_group in ("experiment", "subset"):
            raise InputError(f"compare takes one task, one learner and one value for each key: {override.input_line}")
    budget = Budget.read({key: config[key] for key in Budget.model_fields})
    job = _job_of(config)
    logger = Logger.read(section(config, "logger"), "logger")
    if is_in_process(config.hydra.launcher):  # composing each job's config would take longer than training a table
        worker = Worker(job, directory, os.environ[COMMAND])
    else:
        worker = Launched(job, directory, sweeper, arguments)
    again = f"repeat the command with hydra.run.dir={shlex.quote(shown(directory))}"
    with Comparer(worker, budget) as comparer:
        try:
            found = comparer.run(lambda keep: _train_command(sweeper, arguments, job, keep))
        except BaseException:
            if job_folders(directory):
                print(f"The runs that were saved are kept. To go on, {again}", file=sys.stderr)
            raise
        print(f"{found}\n\nResults: {shown(directory)} ({files.PICTURE}, {files.EFFECTS}, {files.RUNS}, {JOBS})")
        if found.stopped != "settled":
            print(f"To go on from these runs, raise {found.stopped} and {again}")
        if logged := log_comparison(logger, directory, found, comparer.has_trained):
            print(logged)


class Launched(Worker):
    """Hands each round's jobs to one of Hydra's launchers, and reads their folders."""

    def __init__(self, job: Job, directory: Path, sweeper: Any, arguments: list[str]) -> None:
        super().__init__(job, directory, os.environ[COMMAND])
        self.root = directory
        self.sweeper = sweeper
        self.arguments = arguments
        self.width = job.threads or threads_for_each_job(sweeper.config.hydra.launcher) or 1
        self._launched: list[Batch] = []

    def start(self, batches: list[Batch]) -> None:
        self._launched = pending = [batch for batch in batches if not self._is_finished(batch)]
        jobs = [self._overrides(batch) for batch in pending]
        outcomes = launch(self.sweeper.launcher, jobs, self.sweeper.max_batch_size) if jobs else []
        self._launched = []
        if failures := failures_of([str(batch.folder()) for batch in pending], outcomes):
            name, cause = failures[0]
            raise InputError(f"{len(failures)} of the jobs failed, first {name}: {cause}")

    def runs_done(self) -> float:
        return sum(len(batch.seeds) for batch in self._launched if (self.root / batch.folder() / SUMMARY).exists())

    def seconds_trained(self) -> None:
        return None

    def _is_finished(self, batch: Batch) -> bool:
        folder = self.root / batch.folder()
        return (folder / SUMMARY).exists() and read_summary(folder)["complete"]

    def _overrides(self, batch: Batch) -> list[str]:
        places = [i for i, name in enumerate(self.job.expert) if name in batch.subset]
        own = [f"+subset={places}", f"seed={batch.seeds[0]}", f"runs={len(batch.seeds)}"]
        return [*self.arguments, *own, f"hydra.sweep.subdir='{batch.folder()}'"]


def task(config: DictConfig) -> Outcome:
    """One job, in a launcher's process."""
    hydra = HydraConfig.get()
    with contextlib.chdir(hydra.runtime.cwd), short_warnings():
        try:
            job = _job_of(config)
            job = job.model_copy(update={"threads": job.threads or threads_for_each_job(hydra.launcher)})
            names = list(job.expert)
            batch = Batch(frozenset(names[i] for i in config.subset), range(job.seed, job.seed + config.runs))
            with contextlib.closing(Worker(job, Path(hydra.sweep.dir), os.environ.get(COMMAND, ""))) as worker:
                worker.result(batch)
        except EXPECTED as error:
            return Outcome(error=explain(error))
    return Outcome()


def _job_of(config: DictConfig) -> Job:
    return job_of(OmegaConf.masked_copy(config, [str(key) for key in config if key not in (*OWN_KEYS, "hydra")]))


def _train_command(sweeper: Any, arguments: list[str], job: Job, keep: Subset) -> str:
    """The user's own words, less the budget and the experts that are dropped."""
    kept = with_experts(job, keep)
    dropped = [name for name in job.expert if name not in keep]
    has_priors = kept.posterior is not job.posterior
    unwanted = ["runs", *OWN_KEYS, *(f"expert.{name}" for name in dropped), *["posterior.prior"] * has_priors]
    about_unwanted = re.compile(rf"[+~]*({'|'.join(map(re.escape, unwanted))})([.=]|$)")
    words = [word for word in arguments if not about_unwanted.match(word)]
    if dropped or has_priors:  # YAML files may bring them back
        config = sweeper.hydra_context.config_loader.load_sweep_config(sweeper.config, words)
        words += [f"~expert.{name}" for name in dropped if name in config.expert]
    if has_priors:
        priors = str(kept.settings()["posterior"]["prior"]).replace(" ", "")
        is_by_name = OmegaConf.is_dict(config.posterior.prior)  # which a list cannot be merged into
        words += ["~posterior.prior", f"+posterior.prior={priors}"] if is_by_name else [f"posterior.prior={priors}"]
    sources = sweeper.config.hydra.runtime.config_sources
    folders = [word for each in sources if each.provider == "command-line" for word in ("--config-dir", each.path)]
    return shlex.join(["bayes-shaping", "train", *folders, *(re.sub(r"^\+\+expert", "+expert", w) for w in words)])
