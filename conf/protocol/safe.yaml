name: safe
zero_terminal: true  # a terminal state's potential is 0
ask_once: true  # an expert is asked once per visit, so that shaping telescopes
reweight: true  # tables and replay memories follow today's weights
published_tasks: false
