"""The `bayes-shaping` command."""

import argparse
import importlib
import sys

from bayes_shaping.commands.reporting import short_errors

COMMANDS = {
    "train": "train with advice; the same as python train.py",
    "compare": "say whether the advice helps, and which of it to keep",
    "plot": "draw finished or partial results",
    "check": "check advice before training",
    "record": "record demonstrations, from an agent or the keyboard",
    "advise": "coach an agent live",
    "watch": "show a trained agent",
    "dashboard": "build the W&B workspace",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bayes-shaping",
        epilog="commands:\n" + "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help="each has its own --help")
    command = parser.parse_args(sys.argv[1:2]).command
    with short_errors():
        folder = "experiments" if command == "dashboard" else "commands"
        importlib.import_module(f"bayes_shaping.{folder}.{command}").main(sys.argv[2:])
