"""What differs between Hydra's launchers: how many jobs run at once, and how the others outlive one that dies."""

import contextlib
import os
from collections import deque
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, fields
from typing import Any

from hydra.core.singleton import Singleton

from bayes_shaping.settings.hydra_private import joblib_job
from bayes_shaping.training.cores import cores

BASIC, JOBLIB, LOCAL, SLURM = "BasicLauncher", "JoblibLauncher", "LocalLauncher", "SlurmLauncher"
BATCH = 64  # bounds the memory of the configs that Hydra keeps
SECONDS_TO_SAVE = 3  # for the jobs, after Ctrl-C
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@dataclass(frozen=True)
class Outcome:
    """What a job returns to its launcher."""

    error: str | None = None
    logged: str | None = None
    reused: bool = False


def threads_for_each_job(launcher_config: Any) -> int | None:
    """A job's share of the cores, or None if it has them all."""
    if _kind(launcher_config) == JOBLIB:
        return max(1, cores() // _workers(launcher_config))
    if _kind(launcher_config) in (LOCAL, SLURM):
        return launcher_config.cpus_per_task or 1
    return None


def launch(launcher: Any, jobs: list[list[str]], batch_size: int | None = None) -> list[Any]:
    """Run each job, given by its overrides, exactly once."""
    config = launcher.config.hydra.launcher
    kind = _kind(config)
    if kind == JOBLIB:
        return _on_joblib(launcher, jobs, min(_workers(config), batch_size or len(jobs), len(jobs)))
    if kind == LOCAL:  # which starts every job that it is given at once
        size = batch_size or max(1, cores() // (config.cpus_per_task or 1))
    elif kind == SLURM:  # a cluster wants one array
        size = batch_size or len(jobs)
    else:
        size = batch_size or BATCH
    values = []
    for first in range(0, len(jobs), size):
        batch = jobs[first : first + size]
        if kind in (LOCAL, SLURM):
            values += _on_submitit(launcher, batch, first)
        else:
            values += [returned.return_value for returned in launcher.launch(batch, first)]
    return values


def failures_of(names: list[str], outcomes: list[Any]) -> list[tuple[str, str]]:
    """The name of each job that died or reported an error, with the cause."""
    return [(name, outcome.error) for name, outcome in zip(names, outcomes, strict=True) if outcome.error]


def is_in_process(launcher_config: Any) -> bool:
    return _kind(launcher_config) == BASIC


def _kind(launcher_config: Any) -> str:
    return launcher_config.get("_target_", "").rpartition(".")[2]


def _workers(joblib_config: Any) -> int:
    asked = joblib_config.n_jobs
    return asked if asked > 0 else max(1, cores() + 1 + asked)


def _on_joblib(launcher: Any, jobs: list[list[str]], workers: int) -> list[Any]:
    """Each worker is a pool of its own: in a shared pool, one death kills them all and does not say whose it was."""
    from joblib.externals.loky import ProcessPoolExecutor

    threads = str(threads_for_each_job(launcher.config.hydra.launcher))
    limits = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS}
    shared = launcher.hydra_context, launcher.config, launcher.task_function, Singleton.get_state()
    waiting = deque(range(len(jobs)))
    values = {}
    idle: list[Any] = []
    running: dict[Future, tuple[int, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                job = waiting.popleft()
                pool = idle.pop() if idle else ProcessPoolExecutor(1, env=limits)
                running[pool.submit(joblib_job(), job, jobs[job], *shared)] = job, pool
            # A wait with no timeout misses Ctrl-C once a library, such as polars, has its own signal handler.
            for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                job, pool = running[future]
                if isinstance(future.exception(), BrokenExecutor | SystemExit):
                    values[job] = Outcome(error="its process died.")
                    pool.shutdown()
                else:
                    values[job] = future.result().return_value
                    idle.append(pool)
                del running[future]
    finally:
        wait(running, timeout=SECONDS_TO_SAVE)
        for pool in idle:
            pool.shutdown()
        for _, pool in running.values():
            pool.shutdown(kill_workers=True)
    return [values[job] for job in range(len(jobs))]


def _on_submitit(launcher: Any, batch: list[list[str]], first: int) -> list[Outcome]:
    """The launcher's own `launch` gives up at the first dead job, and hides the rest."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    cluster = "local" if _kind(launcher.config.hydra.launcher) == LOCAL else "slurm"
    general = {field.name for field in fields(BaseQueueConf)}
    options = {key if key in general else f"{cluster}_{key}": value for key, value in launcher.params.items()}
    requeues = {key: options.pop(key) for key in list(options) if key.endswith("max_num_timeout")}
    executor = submitit.AutoExecutor(options.pop("submitit_folder"), cluster, **requeues)
    executor.update_parameters(**options)
    sweep = launcher.config.hydra.sweep
    if "mode" in sweep:
        os.chmod(sweep.dir, int(str(sweep.mode), 8))
    with executor.batch():
        jobs = [
            executor.submit(launcher, words, "hydra.sweep.dir", number, f"job_id_for_{number}", Singleton.get_state())
            for number, words in enumerate(batch, first)
        ]
    return [_outcome_of(job, cluster) for job in jobs]


def _outcome_of(job: Any, cluster: str) -> Outcome:
    from submitit.core.utils import UncompletedJobError

    job.wait()
    if cluster == "slurm" or job.paths.result_pickle.exists():  # only a cluster's disks can be late with a result
        with contextlib.suppress(UncompletedJobError):
            return job.results()[0].return_value
    return Outcome(error=f"its process died. Its log is {job.paths.stderr}")
