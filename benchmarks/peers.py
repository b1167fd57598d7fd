"""DQN in Stable-Baselines3 and in JAX, at the settings of one of our jobs."""

import itertools
import time

import numpy as np


def stable_baselines(env, learner, gamma, steps):
    """Seconds for each gradient step: in whole training, and in `train` alone."""
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=learner.lr,
        buffer_size=learner.memory,
        learning_starts=max(learner.warm_up, learner.batch),
        batch_size=learner.batch,
        gamma=gamma,
        train_freq=learner.train_every or (1, "episode"),
        gradient_steps=learner.batches_after_episode or learner.epochs,
        target_update_interval=learner.target_every or 1000,
        policy_kwargs={
            "net_arch": learner.hidden,
            "activation_fn": (lambda: torch.nn.LeakyReLU(learner.leak)) if learner.leak else torch.nn.ReLU,
        },
        device="cpu",
        seed=0,
    )
    model.learn(model.learning_starts + 50)
    updates, start = model._n_updates, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    whole, start = (time.perf_counter() - start) / (model._n_updates - updates), time.perf_counter()
    model.train(gradient_steps=1000, batch_size=learner.batch)
    return whole, (time.perf_counter() - start) / 1000


def jax_vmapped(widths, learner, gamma, seeds=20, batches=500):
    """Seconds for each gradient step of each seed: sampling, targets and Adam, in one compiled scan.

    It does less than we do: it plays no episodes, and samples with replacement.
    """
    import jax
    import jax.numpy as jnp
    import optax

    rng, size, adam = np.random.default_rng(0), learner.memory, optax.adam(learner.lr, eps=1e-7)

    def forward(layers, x):
        for weights, bias in layers[:-1]:
            x = jax.nn.leaky_relu(x @ weights + bias, learner.leak)
        return x @ layers[-1][0] + layers[-1][1]

    def loss(layers, states, targets):
        penalty = learner.l2 * sum((weights**2).sum() for weights, _ in layers) if learner.l2 else 0
        return ((forward(layers, states) - targets) ** 2).mean() + penalty

    def run(layers, memory, key):
        def one_batch(carry, rows):
            layers, moments = carry
            states, actions, rewards, successors = (array[rows] for array in memory)
            now, later = jnp.split(forward(layers, jnp.concatenate([states, successors])), 2)
            taken = jax.nn.one_hot(actions, widths[-1], dtype=bool)
            targets = jnp.where(taken, (rewards + gamma * later.max(1))[:, None], now)
            for _ in range(learner.epochs):
                updates, moments = adam.update(jax.grad(loss)(layers, states, targets), moments)
                layers = optax.apply_updates(layers, updates)
            return (layers, moments), None

        rows = jax.random.randint(key, (batches, learner.batch), 0, size)
        return jax.lax.scan(one_batch, (layers, adam.init(layers)), rows)[0][0]

    def normal(*shape):
        return jnp.asarray(rng.normal(0, 0.2, (seeds, *shape)), jnp.float32)

    layers = [(normal(n, m), normal(m)) for n, m in itertools.pairwise(widths)]
    actions = jnp.asarray(rng.integers(widths[-1], size=(seeds, size)))
    memory = normal(size, widths[0]), actions, normal(size), normal(size, widths[0])
    compiled, keys, times = jax.jit(jax.vmap(run)), jax.random.split(jax.random.key(0), seeds), []
    for _ in range(4):  # the first call compiles
        start = time.perf_counter()
        jax.block_until_ready(compiled(layers, memory, keys))
        times.append(time.perf_counter() - start)
    return min(times[1:]) / (seeds * batches * learner.epochs)
