"""The manual's commands and code run, at a small size."""

import inspect
import re
import shlex
import shutil

import nbclient
import nbformat
import pandas as pd
import pytest
from conftest import ROOT

import bayes_shaping
from bayes_shaping.settings.config import choices, defaults

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_PERSON = re.compile(r"bayes-shaping (advise|dashboard$|record (domain=\S+ )?--|watch (?!.*--gif))|presses=")
TESTED_ELSEWHERE = re.compile(r"experiment=|hydra/launcher|--config-dir")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def verdicts(report):
    return re.findall(r"^ \w.*? (?:helps|harms|unclear) |^Keep .*?\.", report, re.MULTILINE)


@pytest.mark.parametrize("page", [*PAGES, *sorted((ROOT / "examples").glob("*.py"))], ids=lambda page: page.name)
def test_a_page_runs(page, cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    scripts = blocks(page, "sh") if page.suffix == ".md" else page.read_text().replace("\\\\", "\\").split('"""')[1:2]
    for line in "\n".join(scripts).replace("\\\n", " ").splitlines():
        line = line.partition("  #")[0].strip().replace("python train.py", "bayes-shaping train")
        if line.startswith("bayes-shaping") and not (NEEDS_A_PERSON.search(line) or TESTED_ELSEWHERE.search(line)):
            words = shlex.split(line)[1:]
            small = (
                ["steps=100", "learner.copies=2", "domain.max_steps=20"] if "learner=ppo" in words else ["episodes=3"]
            )
            extra = {"train": [*small, "runs=1", "logger=none"], "compare": [*small, "runs=4", "logger=none"]}
            if (page.name, words[0]) == ("README.md", "compare"):
                assert verdicts(cli(*words, "logger=none")) == verdicts(page.read_text()) != []
            else:
                cli(*words, *{**extra, "watch": ["--frames", 5]}.get(words[0], []))
    namespace = {}
    for code in blocks(page, "python") if page.suffix == ".md" else []:
        if not code.startswith("# file: "):
            exec(
                code if page.name == "README.md" else re.sub(r"(episodes=|steps=|learn\()[\d_]+", r"\g<1>20", code),
                namespace,
            )
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    if page.name == "README.md":
        assert namespace["result"].weights["upright"] > 0.5


@pytest.mark.parametrize("choice", ["domain=coin", "learner=averaging", "expert=flags", "posterior=latest"])
def test_a_new_part_is_one_source_file_and_one_yaml_file(choice, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for code in blocks(ROOT / "docs" / "extending.md", "(?:python|yaml)"):
        path = tmp_path / re.search("# file: (.*)", code)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)
    cli("train", "--config-dir", "my_conf", choice, "episodes=400", "logger=none", "hydra.run.dir=out")
    last = pd.read_csv("out/episodes.csv").tail(100)
    assert last.test_return.mean() > (0.6 if "coin" in choice else -30)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [*bayes_shaping.__all__, *inspect.signature(bayes_shaping.train).parameters]
    assert [name for name in names if not re.search(rf"`{name}[`(]", reference)] == []


def test_the_tutorials_notebook_has_its_code():
    cells = nbformat.read(ROOT / "notebooks" / "tutorial.ipynb", 4).cells
    code = [cell.source + "\n" for cell in cells if cell.cell_type == "code"]
    assert code == blocks(ROOT / "docs" / "tutorial.md", "python")


def test_every_key_is_in_the_manual():
    manual = (ROOT / "docs" / "settings.md").read_text()
    for group in ("domain", "learner", "posterior", "protocol", "logger", "expert", "experiment"):
        for name in choices(group):
            values = defaults(group, name)
            keys = values.get(name if group == "expert" else "experiment", values).keys() - {"_target_", "name"}
            assert [word for word in (name, *keys) if not re.search(rf"[`.]{word}`", manual)] == []


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        cell.source = re.sub(r"^RUNS = .*", 'RUNS = {"q": 2}', cell.source, flags=re.MULTILINE)
    nbclient.execute(notebook, cwd=tmp_path, timeout=400)
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
