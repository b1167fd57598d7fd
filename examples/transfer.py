"""Two small rooms advise a larger one. The second has its goal in the wrong corner.

python train.py domain=maze domain.size=5 domain.start=[2,2] domain.goal=[4,4] domain.gamma=0.9 \\
    learner.epsilon_min=1 episodes=500 hydra.run.dir=outputs/far
python train.py domain=maze domain.size=5 domain.start=[2,2] domain.goal=[0,0] domain.gamma=0.9 \\
    learner.epsilon_min=1 episodes=500 hydra.run.dir=outputs/near
python train.py domain=maze episodes=500 runs=10 \\
    +expert.far.agent=outputs/far +expert.far.state_map=examples/transfer.py:shrink \\
    +expert.near.agent=outputs/near +expert.near.state_map=examples/transfer.py:shrink
"""


def shrink(cell):
    """From the 20×20 room to a 5×5 one. Only the last corner maps to the last corner."""
    return cell * 4 // 19
