"""The paper's algorithm as a plain NumPy loop with Python experts.

It shares no code with the package. It is the peer in the tabular benchmark, and the tests check that the
compiled loop gives its numbers.
"""

import numpy as np

FLAGS = [(3, 4), (1, 1), (3, 0), (4, 4), (0, 4)]
MOVES = [(0, -1), (-1, 0), (0, 1), (1, 0)]


def grid_step(state, action):
    row, column = state[0] + MOVES[action][0], state[1] + MOVES[action][1]
    if not (0 <= row < 5 and 0 <= column < 5):
        return state, -2.0, False
    held = state[2]
    if (row, column) == FLAGS[held]:
        return (row, column, held + 1), -1.0, held == 4
    return (row, column, held), -2.0 if (row, column) in FLAGS[held:] else -1.0, False


def opt(state):
    if state[2] == 5:
        return 0.0
    row, column = FLAGS[state[2]]
    return -abs(state[0] - row) - abs(state[1] - column) - (17, 12, 9, 4, 0)[state[2]]


def good(state):
    return -22 * (5 - state[2] - 0.5) / 5


class Dirichlet:
    """Algorithm 1 as the paper writes it."""

    def __init__(self, experts):
        self.alpha, self.count, self.mean, self.squares = np.ones(experts), 0, 0.0, 0.0

    def update(self, d, values):
        self.count += 1
        change = d - self.mean
        self.mean += change / self.count
        self.squares += change * (d - self.mean)
        if self.squares == 0:
            return
        logs = -((d - values) ** 2) / (2 * self.squares / (self.count - 1))
        e, alpha = np.exp(logs - logs.max()), self.alpha
        total, marginal = alpha.sum(), e @ alpha
        m = alpha * (e + marginal) / (marginal * (total + 1))
        s = alpha * (alpha + 1) * (2 * e + marginal) / (marginal * (total + 1) * (total + 2))
        j = np.argmax(s - m**2)
        self.alpha = m * (m[j] - s[j]) / (s[j] - m[j] ** 2)


def gridworld(seed, episodes=350, lr=0.4, sarsa=False):
    """The safe protocol with all five experts. Returns each episode's test steps and weights."""
    rng, noise = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
    experts = [opt, good, lambda s: 0.0, lambda s: 20 * (2 * noise.random() - 1), lambda s: -opt(s)]
    q, posterior, history = np.zeros((5, 5, 6, 4, 6)), Dirichlet(5), []
    mix = np.append(1.0, posterior.alpha / 5)

    def choose(state, epsilon):
        return int(rng.random() * 4) if rng.random() < epsilon else int(np.argmax(q[state] @ mix))

    for episode in range(episodes):
        state, epsilon, steps = (4, 0, 0), 0.98**episode, []
        values, action = np.array([expert(state) for expert in experts]), choose(state, epsilon)
        for step in range(200):
            after, reward, done = grid_step(state, action)
            later = np.zeros(5) if done else np.array([expert(after) for expert in experts])
            target = np.append(reward, later - values)
            steps.append((reward, values))
            if not done:
                followed = choose(after, epsilon) if sarsa else np.argmax(q[after] @ mix)
                target += q[after][followed]
            q[state][action] += lr * (target - q[state][action])
            if done or step == 199:
                break
            state, values, action = after, later, followed if sarsa else choose(after, epsilon)
        d = 0.0
        for reward, values in reversed(steps):
            d += reward
            posterior.update(d, values)
        mix[1:] = posterior.alpha / posterior.alpha.sum()
        state, done, length = (4, 0, 0), False, 0
        while not done and length < 200:
            state, _, done = grid_step(state, np.argmax(q[state] @ mix))
            length += 1
        history.append([length, *mix[1:]])
    return np.array(history)


def gymnasium_q(env, experts, episodes, gamma=0.99):
    """Q-learning on a Gymnasium task with uniform shaping and greedy tests. Returns the steps taken."""
    rng, q, steps = np.random.default_rng(0), np.zeros((env.observation_space.n, env.action_space.n)), 0
    env.reset(seed=0)
    for episode in range(episodes):
        epsilon, lr = max(0.02, 0.02 ** (2 * episode / episodes)), 0.5 * 0.04 ** (episode / episodes)
        for training in (True, False):
            state, ended = env.reset()[0], False
            potential = sum(expert(state) for expert in experts) / len(experts) if training else 0
            while not ended:
                explore = training and rng.random() < epsilon
                action = int(rng.random() * q.shape[1]) if explore else int(np.argmax(q[state]))
                after, reward, terminated, truncated, _ = env.step(action)
                if training:
                    later = 0.0 if terminated else sum(expert(after) for expert in experts) / len(experts)
                    future = 0.0 if terminated else q[after].max()
                    q[state, action] += lr * (reward + gamma * (later + future) - potential - q[state, action])
                    potential = later
                state, ended, steps = after, terminated or truncated, steps + 1
    return steps


def softpole_dpba(seed, episodes, max_steps, gamma=0.99, lr=0.5, beta=0.2):
    """The talk's cart-pole: SARSA(0.9) on ten tilings, with DPBA and greedy tests. Returns the steps taken."""
    rng, steps, tilings = np.random.default_rng(seed), 0, np.arange(10)
    q, phi = np.zeros((2, 1000, 2))
    shifts = (np.outer(tilings, [5, 7]) / 10 + 0.5) % 1 - 0.5

    def cells(angle, turning):
        index = np.clip((np.array([angle / 0.7854, turning / 4]) + 1) * 4.5 - shifts, 0, 9).round().astype(int)
        return tilings * 100 + index[:, 0] * 10 + index[:, 1]

    def choose(here, epsilon):
        return int(rng.random() * 2) if rng.random() < epsilon else int(np.argmax(q[here].sum(0)))

    for _ in range(episodes):
        for epsilon in (0.1, 0.0):
            angle, turning = rng.uniform(-0.05, 0.05, 2)
            here, traces = cells(angle, turning), np.zeros_like(q)
            action = choose(here, epsilon)
            for _ in range(max_steps):
                advice, sin, cos = 0.1 * ((angle > 0) == action), np.sin(angle), np.cos(angle)
                thrust = (20 * action - 10 + 0.05 * turning**2 * sin) / 1.1
                angle, turning = (
                    angle + 0.02 * turning,
                    turning + 0.04 * (9.8 * sin - cos * thrust) / (4 / 3 - cos**2 / 11),
                )
                there, alive, steps = cells(angle, turning), abs(angle) <= 0.7854, steps + 1
                following = choose(there, epsilon)
                if epsilon:
                    old = phi[here, action].sum()
                    phi[here, action] += beta / 10 * (gamma * alive * phi[there, following].sum() - advice - old)
                    future = gamma * alive * (phi[there, following].sum() + q[there, following].sum())
                    traces[here, action] = 1
                    q += lr / 10 * (alive - 1 + future - old - q[here, action].sum()) * traces
                    traces *= gamma * 0.9
                if not alive:
                    break
                here, action = there, following
    return steps
