"""PPO beside its peers: its speed, and how well it learns.

python benchmarks/policies.py [TASK ...] compares the learning, which takes about half an hour for all five tasks.
"""

import sys
import time

import gymnasium as gym
import numpy as np
from measure import print_table, seconds, trained

import bayes_shaping
from bayes_shaping.experiments.suite import built_in
from bayes_shaping.results.console import estimate

STEPS = 100 * 2048
BUDGETS = {
    "CartPole-v1": 100_000,
    "Acrobot-v1": 100_000,
    "Pendulum-v1": 300_000,
    "LunarLander-v3": 500_000,
    "Walker2d-v5": 200_000,
}


def stable_baselines_ppo(name, seed=0):
    """With the settings of conf/learner/ppo.yaml."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    envs = VecNormalize(make_vec_env(name, 32, seed=seed), gamma=0.99)
    entropy = 0.01 if isinstance(envs.action_space, gym.spaces.Discrete) else 0.0
    settings = {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "ent_coef": entropy, "seed": seed, "device": "cpu"}
    return PPO("MlpPolicy", envs, lambda left: 1e-4 + 9e-4 * left, **settings)


def _bare_steps(name, vector, steps):
    """The task's own time, for random actions."""
    if vector == "envpool":
        import envpool

        pool = envpool.make_gymnasium(name, num_envs=32, num_threads=1)
        actions = np.array([[pool.action_space.sample() for _ in range(32)] for _ in range(steps // 32)])
        pool.reset()
        return seconds(lambda: [pool.step(each) and None for each in actions]) / steps
    envs = [gym.make(name) for _ in range(32)]
    actions = [envs[0].action_space.sample().tolist() for _ in range(steps)]
    actions = [np.float32(action) if isinstance(action, list) else action for action in actions]

    def play():
        for env in envs:
            env.reset()
        for i, action in enumerate(actions):
            _, _, terminated, truncated, _ = envs[i % 32].step(action)
            if terminated or truncated:
                envs[i % 32].reset()

    return seconds(play) / steps


def ppo():
    import jax
    from jitted_ppo import make_training

    ours = trained({"name": "cartpole", "stop_after": 0}, [], "ppo", steps=STEPS).seconds / STEPS
    jitted, model = make_training(STEPS), stable_baselines_ppo("CartPole-v1")
    assert jitted(jax.random.key(0)) > 100  # it learns
    peers = (
        seconds(lambda: model.learn(STEPS // 5), 2) / (STEPS // 5),
        seconds(lambda: jitted(jax.random.key(0)).item()) / STEPS,
    )
    cells = [f"{1e6 * time:.2f}" for time in (ours, *peers)] + [f"{time / ours:.1f}x" for time in peers]
    print_table(["µs a step", "ours, with tests", "SB3", "JAX", "over SB3", "over JAX"], [["CartPole", *cells]])
    rows = []
    for name, vector in [
        ("CartPole-v1", "sync"),
        ("Pendulum-v1", "sync"),
        ("Pendulum-v1", "envpool"),
        ("Reacher-v5", "envpool"),
    ]:
        # It does not learn, so that its episodes are as long as those of random play.
        task, learner = {"name": "gym", "id": name, "vector": vector}, {"name": "ppo", "lr": 1e-9}
        whole = trained(task, [], learner, steps=STEPS // 2, test_every=10**6).seconds / (STEPS // 2)
        bare = _bare_steps(name, vector, STEPS // 4)
        rows.append([f"{name}, {vector}", *(f"{1e6 * time:.1f}" for time in (whole, bare, whole - bare))])
    print_table(["µs a step, without tests", "in all", "the task's own", "added"], rows)


def race():
    """On a compiled task with compiled experts, nearly all of the time is the learner's own."""
    rows, task = [], {"name": "cartpole", "stop_after": 0}
    for count in (0, 1, 5, 10, 20, 40):
        experts = {f"guess_{k}": built_in("guess") for k in range(count)}
        time = trained(task, experts, "ppo", posterior="calibrated", steps=STEPS, test_every=10**6).seconds / STEPS
        none = rows[0][1] if rows else time
        rows.append([count, time, time / none])
    cells = [[str(count), f"{1e6 * time:.2f}", f"{ratio:.2f}x"] for count, time, ratio in rows]
    print_table(["experts", "µs a step, without tests", "over none"], cells)


def processes():
    rows = []
    for name, learner, steps in [("Pendulum-v1", "ppo", 100_000), ("Acrobot-v1", "dqn", 20_000)]:
        one, two = (trained(name, [], learner, steps=steps, runs=4, threads=n, repeats=2).seconds for n in (1, 2))
        rows.append([f"{name} {learner}, 4 runs", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x"])
    print_table(["job", "one core, s", "two cores, s", "ratio"], rows)


def _last_fifth(returns, lengths):
    """The mean return of the training episodes that ended in the last fifth of the steps."""
    steps = np.cumsum(np.array(lengths))
    return np.mean(np.array(returns)[steps > 0.8 * steps[-1]])


def learning(name):
    from stable_baselines3.common.callbacks import BaseCallback

    class Episodes(BaseCallback):
        def _on_step(self):
            episodes.extend(
                (info["episode"]["r"], info["episode"]["l"]) for info in self.locals["infos"] if "episode" in info
            )
            return True

    start, theirs = time.process_time(), []
    table = bayes_shaping.train(name, learner="ppo", steps=BUDGETS[name], runs=5, threads=1).episodes
    ours, middle = (
        [_last_fifth(run.train_return, run.train_steps) for _, run in table.groupby("seed")],
        time.process_time(),
    )
    for seed in range(5):
        episodes = []
        stable_baselines_ppo(name, seed).learn(BUDGETS[name], Episodes())
        theirs.append(_last_fifth(*zip(*episodes, strict=True)))
    times = f"{middle - start:.0f}", f"{time.process_time() - middle:.0f}"
    return [name, f"{BUDGETS[name]:,}", estimate(np.array(ours)), estimate(np.array(theirs)), *times]


if __name__ == "__main__":
    for name in sys.argv[1:] or BUDGETS:
        print_table(["task", "steps", "ours", "SB3", "our seconds", "SB3's"], [learning(name)])
