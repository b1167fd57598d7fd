"""Advice as a reward: the experiments of Harutyunyan and others (2015) and Behboudian and others (2020)."""

from pathlib import Path
from typing import Any, ClassVar

from bayes_shaping.experiments.base import Condition, Finding
from bayes_shaping.experiments.study import Curves, Study, line, mean_of
from bayes_shaping.experiments.suite import near

GRID = (
    "domain=maze domain.max_steps=10000 episodes=100 learner=sarsa learner.lr=0.05 learner.lr_decay=0.999 "
    "learner.epsilon=0.1 learner.epsilon_decay=1"
)
POLE = "domain=softpole learner=sarsa_lambda"
TRAP = (
    "domain=maze domain.size=2 domain.start=[1,0] domain.goal=[0,1] domain.fences=[[1,1,1]] domain.gamma=0.3 "
    "domain.max_steps=100 episodes=200 learner=sarsa learner.lr=0.05 learner.lr_decay=1 learner.epsilon=0.1 "
    "learner.epsilon_min=0 learner.epsilon_decay=0.97"
)
FORMS = {
    "advice added to the reward": "reward",
    "advice used as Φ": "potential",
    "DPBA": "dpba",
    "our default": "blend",
}
# On the cart-pole: each method's best discount and step size on seeds from 1000, then the published final
# and overall steps.
POLE_SETTINGS = {
    "no advice": (0.99, 0.05, "5115", "3122"),
    "advice added to the reward": (0.99, 0.5, "9511", "6821"),
    "advice used as Φ": (0.99, 0.5, "8618", "3963"),
    "static Φ": (0.99, 0.05, "9860", "8292"),
    "DPBA": (0.99, 0.5, "9982", "9181"),
    "our default": (0.99, 0.05, "", ""),
}


def talk(kind: str, **settings: Any) -> dict[str, Any]:
    return {"_target_": f"bayes_shaping.experiments.talk.{kind}", **settings}


class DpbaStudy(Study):
    title: ClassVar = "Advice as a reward"
    column: ClassVar = "train_steps"
    log_scale: ClassVar = True

    def conditions(self, directory: Path) -> list[Condition]:
        grid: dict[str, Any] = {"no advice": {}, "static Φ": {"near": near(19, 19, scale=0.01)}}
        pole: dict[str, Any] = {"no advice": {}, "static Φ": {"angle": talk("Angle")}}
        for name, form in FORMS.items():
            grid[name] = {"advice": talk("Moves", anywhere=[2, 3], form=form, lr=0.1)}
            pole[name] = {"advice": talk("Lean", form=form, lr=0.2)}
        lines = []
        for name, (gamma, lr, *_) in POLE_SETTINGS.items():
            weighing = "" if name == "our default" else "posterior=uniform"
            lines.append(line("20×20 grid (lower is better)", name, f"{GRID} {weighing}", grid[name]))
            lines.append(
                line(
                    "Cart-pole (higher is better)",
                    name,
                    f"{POLE} {weighing} domain.gamma={gamma} learner.lr={lr}",
                    pole[name],
                )
            )
        return lines

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        header, rows = super().table(curves, findings)
        published = [POLE_SETTINGS[row[1]][:1:-1] if row[0].startswith("Cart") else ("", "") for row in rows]
        return [*header, "Published, all", "Published, final"], [
            [*row, *more] for row, more in zip(rows, published, strict=True)
        ]


class Counterexample(Study):
    title: ClassVar = "The 2×2 grid on which bad advice traps DPBA; the best is 2 steps"
    column: ClassVar = "train_steps"

    def conditions(self, directory: Path) -> list[Condition]:
        advice = {"Bad advice": [[1, 0, 2], [1, 1, 0], [0, 0, 3]], "Good advice": [[1, 0, 1], [0, 0, 2], [1, 1, 0]]}
        published = "posterior=uniform steering.strength=null steering.episodes=100"
        methods = {"DPBA": ("dpba", published), "PIES": ("pies", published), "our default": ("blend", "")}
        lines = [line(panel, "no advice", TRAP, {}) for panel in advice]
        for panel, moves in advice.items():
            for name, (form, settings) in methods.items():
                lines.append(line(panel, name, f"{TRAP} {settings}", {"advice": talk("Moves", at=moves, form=form)}))
        return lines

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        rows = [
            [p, name, mean_of(c, slice(10)), mean_of(c, slice(-20, None))]
            for p, lines in curves.items()
            for name, c in lines.items()
        ]
        return ["Advice", "Method", "Steps, first 10 episodes", "Steps, last 20 episodes"], rows
