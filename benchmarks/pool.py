"""The time that the pool of processes adds to a short job and to a long one. It needs two idle cores."""

from measure import print_table, seconds

import bayes_shaping

JOBS = {"short": 5_000, "long": 500_000}  # the steps of each run


def timed(steps, runs, threads):
    experts = {"upright": lambda seen: -abs(seen[2])}
    return seconds(lambda: bayes_shaping.train("CartPole-v1", experts, steps=steps, runs=runs, threads=threads))


def pool():
    """A pool that cost nothing would train two runs in the time of one."""
    timed(100, 1, 1)  # which compiles
    rows = []
    for name, steps in JOBS.items():
        alone, in_turn = timed(steps, 1, 1), timed(steps, 2, 1)
        default, asked = timed(steps, 2, None), timed(steps, 2, 2)
        times = alone, in_turn, default, asked, default - alone, asked - alone
        rows.append([name, *(f"{each:.2f}" for each in times)])
    header = ["job", "one run, s", "two, threads=1", "two, default", "two, threads=2"]
    print_table([*header, "added by default", "added by threads=2"], rows)


if __name__ == "__main__":
    pool()
