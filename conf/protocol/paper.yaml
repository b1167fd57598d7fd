# The quirks of the published experiments. They can change the optimal policy.
name: paper
zero_terminal: false
ask_once: false
reweight: false
published_tasks: true  # CartPole's time limit is terminal and its last step pays 0; neg is minus good
