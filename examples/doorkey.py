"""MiniGrid's DoorKey, with advice that reads the simulator. It needs the extra `minigrid`.

python train.py domain=gym domain.id=minigrid:MiniGrid-DoorKey-8x8-v0 learner=ppo steps=500000 \\
    'domain.wrappers=[minigrid.wrappers:ImgObsWrapper]' \\
    +expert.stage.function=examples/doorkey.py:stage \\
    +expert.subgoal.function=examples/doorkey.py:subgoal \\
    +expert.no_key.function=examples/doorkey.py:no_key
"""


def find(env, kind):
    """The first thing of a kind on the grid, and its cell."""
    grid = env.unwrapped.grid
    for place, thing in enumerate(grid.grid):
        if thing is not None and thing.type == kind:
            return thing, (place % grid.width, place // grid.width)


def stage(observation, env):
    """Plausible: one for holding the key, and one for an open door."""
    return (env.unwrapped.carrying is not None) + find(env, "door")[0].is_open


def subgoal(observation, env):
    """Plausible: the stage, less the distance to whatever comes next."""
    holding, is_open = env.unwrapped.carrying is not None, find(env, "door")[0].is_open
    (x, y), (to_x, to_y) = env.unwrapped.agent_pos, find(env, "goal" if is_open else "door" if holding else "key")[1]
    return 10 * (holding + is_open) - abs(x - to_x) - abs(y - to_y)


def no_key(observation, env):
    """Wrong: keep your hands free."""
    return -5 * (env.unwrapped.carrying is not None)
