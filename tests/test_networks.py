import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_shaping import InputError, train
from bayes_shaping.api import make_job
from bayes_shaping.compiler.links import bind
from bayes_shaping.learners.dqn import Dqn
from bayes_shaping.learners.replay import make_replay
from bayes_shaping.training.trainer import Trainer


def fitted(backend, inputs, actions, updates, **changes):
    learner, rng = (Dqn.named("learner", {"name": "dqn", "backend": backend, **changes}), np.random.default_rng(0))
    network, batch = learner.network_for(make_job("cartpole").open(), inputs, actions, rng), learner.batch
    block = len(network.targets)
    evaluate, fit = bind(network, "evaluate", 0), bind(network, "fit", 0)
    for update in range(updates):
        network.inputs[:, :inputs] = rng.normal(size=(2 * block, inputs))
        network.targets[:batch, :actions] = 3 * np.sin(network.inputs[:batch, :1] + np.arange(actions))
        evaluate((2 * block,))
        fit((batch,))
        if update == updates // 2:
            bind(network, "copy_to_target")(())
    bind(network, "evaluate_target", 0)((block,))
    evaluate((2 * block,))
    return np.concatenate([network.outputs[:, :actions], *network.export().values()], axis=None)


@pytest.mark.parametrize(
    ("inputs", "actions", "changes"),
    [
        (4, 2, {"hidden": [12, 12], "batch": 32, "lr": 0.0005, "l2": 1e-3, "clip": 0}),
        (16, 4, {"hidden": [25, 25], "batch": 16, "lr": 0.001, "epochs": 5, "leak": 0.3}),
        (5, 19, {"hidden": [70], "batch": 13, "lr": 0.001, "clip": 0.05}),
    ],
)
def test_the_fused_kernel_follows_torch_over_many_updates(inputs, actions, changes):
    updates = 300 // changes.get("epochs", 1)
    theirs = fitted("torch", inputs, actions, updates, **changes)
    assert fitted("auto", inputs, actions, updates, **changes) == pytest.approx(theirs, abs=2e-3)
    assert fitted("auto", inputs, actions, updates - 5, **changes) != pytest.approx(theirs, abs=2e-3)


@settings(max_examples=25)
@given(
    st.integers(1, 40),
    st.integers(1, 20),
    st.lists(st.sampled_from([1, 7, 16, 33, 49, 128, 130]), max_size=3),
    st.integers(1, 20),
)
def test_the_fused_kernel_agrees_with_torch_in_any_shape(inputs, actions, hidden, batch):
    ours, theirs = (
        fitted(backend, inputs, actions, 2, hidden=hidden, batch=batch, leak=0.1, lr=1e-4)
        for backend in ("auto", "torch")
    )
    assert ours == pytest.approx(theirs, abs=5e-5)


@pytest.mark.parametrize("changes", [{}, {"target_every": 7, "double": True, "clip": 1.0}])
def test_whole_runs_agree_between_the_two_networks(changes):
    ours, theirs = (
        train("cartpole", learner={"name": "dqn", "backend": b, **changes}, episodes=6) for b in ("auto", "torch")
    )
    assert ours.summary["gradient_steps"] == theirs.summary["gradient_steps"] >= 400
    for name in ("layer_0", "layer_1", "layer_2"):
        assert ours.agent.arrays[name] == pytest.approx(theirs.agent.arrays[name], abs=1e-3)


def test_any_torch_module_can_be_the_network():
    def make(inputs, actions):
        return torch.nn.Sequential(
            torch.nn.Linear(inputs, 8), torch.nn.LayerNorm(8), torch.nn.Tanh(), torch.nn.Linear(8, actions)
        )

    first, again = (
        train("cartpole", learner={"name": "dqn", "network": make}, episodes=3).agent.arrays for _ in range(2)
    )
    assert np.array_equal(first["module_1.weight"], again["module_1.weight"]) and (first["module_1.weight"] != 1).all()
    with pytest.raises(InputError, match=r"learner\.device=nowhere"):
        train("cartpole", learner={"name": "dqn", "device": "nowhere"})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_follows_the_fused_kernel():
    assert fitted("torch", 4, 2, 50, device="cuda") == pytest.approx(fitted("auto", 4, 2, 50), abs=2e-3)


def test_batches_are_uniform_and_without_replacement():
    replay, counts = make_replay(50, 4, make_job("cartpole").open(), 1, np.random.default_rng(0)), np.zeros(50)
    replay.added = 10
    for _ in range(3000):
        replay.draw()
        assert len(set(replay.drawn)) == 4
        counts[replay.drawn] += 1
    assert counts == pytest.approx([1200] * 10 + [0] * 40, rel=0.08)


@pytest.mark.parametrize(("name", "episodes", "least"), [("CartPole-v1", 400, 300), ("Acrobot-v1", 150, -150)])
def test_the_default_dqn_learns(name, episodes, least):
    assert train(name, learner="dqn", episodes=episodes).curves()[:, -30:].mean() > least


@pytest.mark.parametrize(("double", "value"), [(True, 3.0), (False, 7.0)])
def test_the_double_target_values_the_online_choice_by_the_target_network(double, value):
    job = make_job("cartpole", [], {"name": "dqn", "hidden": [], "batch": 1, "target_every": 9, "double": double})
    run = Trainer(job, job.open()).runner.make(0)
    learner, (weights, bias) = run.agent, run.agent.network.engine.parts[0].net.weights(1)
    weights[:], bias[:] = 0, [3, 7]
    bind(learner.network, "copy_to_target")(())
    bias[:] = [2, 1]
    run.stream.rewards.values[0] = 0.5
    learner.replay.add(learner.states, 1, run.stream.rewards, False, learner.barred)
    bind(learner, "train", run.stream.rewards.mix)((run.stream.rewards.mix,))
    assert learner.network.targets[0, :2] == pytest.approx([2, 0.5 + 0.95 * value])
