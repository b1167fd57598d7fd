"""The choices on which the paper's experiments differ from policy-invariant shaping."""

from bayes_shaping.settings.base import Settings


class Protocol(Settings):
    name: str
    zero_terminal: bool
    ask_once: bool
    reweight: bool
    published_tasks: bool
