"""The driver of every run: it spends the budget, and plays the tests that the episode log asks for."""

from bayes_shaping.compiler.parts import part
from bayes_shaping.training.episode_log import EpisodeLog


@part
class Run:
    """One seed's training. A learner's loop is a subclass, which gives `learn` and `play_test`."""

    episode_log: EpisodeLog

    def learn(self) -> None:
        """Train up to the next chance of a checkpoint, and tell the log of each step and episode."""
        raise NotImplementedError

    def play_test(self) -> tuple[float, int]:
        """One greedy episode. Returns its return and its length."""
        raise NotImplementedError

    def gradient_steps(self) -> int:
        raise NotImplementedError

    def train(self) -> None:
        """Until the run is finished, paused or cancelled."""
        log = self.episode_log
        while not (log.finished or log.pause or log.cancelled):
            self.learn()
            was_over = log.is_over()
            if was_over and not log.cancelled:
                log.end_training()
            self.test_if_owed()
            log.finished = (was_over or log.is_over()) and not log.cancelled

    def test_if_owed(self) -> None:
        log = self.episode_log
        if log.owes_test and not log.cancelled:
            total, steps = self.play_test()
            if not log.cancelled:
                log.add_test(total, steps)
