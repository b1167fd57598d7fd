"""`make benchmark`, or `make benchmark ONLY="tabular dqn"`. Each section runs in a process of its own."""

import os
import subprocess
import sys

SECTIONS = {
    "tabular": "core",
    "threads": "core",
    "command": "core",
    "dqn": "core",
    "shapes": "core",
    "ppo": "policies",
    "race": "policies",
    "processes": "policies",
    "wrapper": "outside",
    "gymnasium": "outside",
    "advice": "outside",
    "checkpoints": "sturdiness",
    "signals": "sturdiness",
    "features": "breadth",
    "growth": "breadth",
    "interfaces": "breadth",
    "cold": "breadth",
    "callback": "callback",
}
ALL_CORES = ("threads", "processes", "signals", "command", "interfaces")

if __name__ == "__main__":
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    print("# Timings\n\n[Speed](../speed.md) says how each is made.\n", flush=True)
    for name in sys.argv[1:] or SECTIONS:
        print(f"## {name}\n", flush=True)
        # Pinned before any import, so that every library sizes its thread pools for one core.
        pin = "" if name in ALL_CORES else "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        code = f"{pin}import {SECTIONS[name]}; {SECTIONS[name]}.{name}()"
        subprocess.run([sys.executable, "-c", code], cwd=os.path.dirname(os.path.abspath(__file__)), check=True)
