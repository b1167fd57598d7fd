"""Train with advice. `python train.py --help` lists the settings."""

from bayes_shaping.commands.train import main

if __name__ == "__main__":
    main()
