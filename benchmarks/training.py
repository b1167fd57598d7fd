"""Jobs from command-line words, trained in this process."""

from bayes_shaping.commands.overrides import compose_words, job_of
from bayes_shaping.results.collecting import header_of
from bayes_shaping.results.folder import result_so_far
from bayes_shaping.training.trainer import Trainer


def job_from(*words):
    return job_of(compose_words(words))


def trained(job):
    trainer = Trainer(job, job.open())
    trainer.train()
    return result_so_far(trainer, header_of(trainer, ""))
