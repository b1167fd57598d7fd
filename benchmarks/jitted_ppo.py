"""The peer: PPO on CartPole, jitted from end to end in JAX, with the same networks and settings."""

import jax
import jax.numpy as jnp
import optax

COPIES, ROLLOUT, BATCH, EPOCHS = 32, 64, 256, 4


def _layers(key, widths, gain):
    keys, gains = jax.random.split(key, 3), [2**0.5, 2**0.5, gain]
    shapes = zip(keys, widths, widths[1:], gains, strict=False)
    return [(jax.nn.initializers.orthogonal(g)(k, (n, m)), jnp.zeros(m)) for k, n, m, g in shapes]


def _forward(layers, x):
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


def _push(states, actions):
    _, speed, angle, turning = states.T
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    thrust = (20.0 * actions - 10.0 + 0.05 * turning**2 * sin) / 1.1
    swing = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return states + 0.02 * jnp.stack([speed, thrust - 0.05 * swing * cos / 1.1, turning, swing], 1)


def _log_chances(actor, states, actions):
    logs = jax.nn.log_softmax(_forward(actor, states))
    return jnp.take_along_axis(logs, actions[..., None], -1)[..., 0], -(jnp.exp(logs) * logs).sum(-1)


def _loss(networks, states, actions, old, advantages, targets):
    new, entropy = _log_chances(networks[0], states, actions)
    ratio, advantages = jnp.exp(new - old), (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 0.8, 1.2) * advantages).mean()
    return 0.5 * ((_forward(networks[1], states)[:, 0] - targets) ** 2).mean() - gain - 0.01 * entropy.mean()


def make_training(steps):
    """A jitted function from a key to the mean length of the last rollout's episodes so far."""
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3, eps=1e-5))

    def fit(carry, batch):
        networks, moments = carry
        changes, moments = optimiser.update(jax.grad(_loss)(networks, *batch), moments)
        return (optax.apply_updates(networks, changes), moments), None

    def iterate(carry, key):
        networks, moments, *copies = carry

        def step(copies, key):
            (states, lengths), keys = copies, jax.random.split(key)
            actions = jax.random.categorical(keys[0], _forward(networks[0], states))
            after = _push(states, actions)
            ended = (jnp.abs(after[:, 0]) > 2.4) | (jnp.abs(after[:, 2]) > 0.2094) | (lengths == 499)
            after = jnp.where(ended[:, None], jax.random.uniform(keys[1], after.shape, float, -0.05, 0.05), after)
            return [after, jnp.where(ended, 0, lengths + 1)], (states, actions, ended)

        def back(later, step):
            value, next_value, going_on = step
            advantage = 1.0 + 0.99 * going_on * (next_value + 0.95 * later) - value
            return advantage, advantage

        playing, shuffling = jax.random.split(key)
        copies, (states, actions, ended) = jax.lax.scan(step, copies, jax.random.split(playing, ROLLOUT))
        values = _forward(networks[1], jnp.concatenate([states, copies[0][None]]))[..., 0]
        _, advantages = jax.lax.scan(back, jnp.zeros(COPIES), (values[:-1], values[1:], ~ended), reverse=True)
        data = states, actions, _log_chances(networks[0], states, actions)[0], advantages, advantages + values[:-1]
        order = jax.vmap(lambda key: jax.random.permutation(key, COPIES * ROLLOUT))(jax.random.split(shuffling, EPOCHS))
        batches = [each.reshape(-1, *each.shape[2:])[order.reshape(-1, BATCH)] for each in data]
        (networks, moments), _ = jax.lax.scan(fit, (networks, moments), batches)
        return (networks, moments, *copies), None

    @jax.jit
    def train(key):
        keys = jax.random.split(key, 3)
        networks = _layers(keys[0], [4, 64, 64, 2], 0.01), _layers(keys[1], [4, 64, 64, 1], 1.0)
        start = networks, optimiser.init(networks), jnp.zeros((COPIES, 4)), jnp.zeros(COPIES, int)
        return jax.lax.scan(iterate, start, jax.random.split(keys[2], steps // (COPIES * ROLLOUT)))[0][3].mean()

    return train
