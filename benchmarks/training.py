"""Jobs from command-line words, trained in this process."""

from bayes_shaping.commands.overrides import compose_words, job_of
from bayes_shaping.results.folder import Folder


def job_from(*words):
    return job_of(compose_words(words))


def trained(job):
    return Folder(job, None).run("")
