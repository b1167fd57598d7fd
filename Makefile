PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
OFFLINE := WANDB_MODE=offline WANDB_ERROR_REPORTING=false

.PHONY: run test test-lowest lint figures benchmark results calibration ground outside

run: .venv/installed
	$(BIN)/python train.py domain=cartpole learner=dqn runs=20

test: .venv/installed-test
	$(BIN)/python -m compileall -q src  # many tests start a process, which may be unable to keep bytecode
	$(OFFLINE) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

# The tests again, with every direct dependency at the lowest version that pyproject.toml allows.
test-lowest: $(LOWEST)/installed
	$(OFFLINE) $(LOWEST)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

figures: .venv/installed
	$(BIN)/python train.py -m experiment=figures

benchmark: .venv/installed-benchmark
	$(OFFLINE) $(BIN)/python benchmarks/run.py $(ONLY) $(if $(ONLY),,| tee docs/results/speed.md)

# The tables and pictures in docs/results, but for the outside tasks. It takes about half an hour.
STUDIES := replay,averaging,regions,dpba,counterexample,demonstrations,horizon,sources,teachers,game,benchmark
results: .venv/installed
	$(BIN)/python train.py -m experiment=figures,$(STUDIES) logger=none hydra.sweep.dir=outputs/results
	$(BIN)/python train.py -m experiment=figures protocol=safe logger=none hydra.sweep.dir=outputs/results-safe
	cp outputs/results/*.md outputs/results/*.png docs/results
	cp outputs/results-safe/*.md outputs/results-safe/*.png docs/results/safe

# The checks of `calibrated` in docs/results. They take over an hour.
calibration: .venv/installed-outside
	$(BIN)/python benchmarks/constants.py > docs/results/constants.md
	$(BIN)/python benchmarks/trust.py > docs/results/trust.md

# PPO's advice and its baselines, on compiled tasks. It takes a few minutes.
ground: .venv/installed
	cd benchmarks && ../$(BIN)/python -m ground | tee ../docs/results/ground.md

# The outside tasks take hours. Run it again to go on after a stop. ONLY="Maze,Reacher" keeps the other tasks' results.
outside: .venv/installed-outside
	$(BIN)/python train.py -m experiment=outside logger=none hydra.sweep.dir=outputs/outside \
		$(if $(ONLY),'experiment.tasks=[$(ONLY)]' experiment.earlier=docs/results/outside.npz)
	cp $(addprefix outputs/outside/outside.,md png npz) docs/results

# pip makes bytecode on one core, and compileall on all. It fails on packages' templates, which are not Python.
define install
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --no-compile -c constraints.txt -e '$(1)'
	$(BIN)/python -m compileall -qq -j0 -x '/(tests?|testing)/' .venv/lib || true
	touch .venv/installed $@
endef

.venv/installed: pyproject.toml constraints.txt
	$(call install,.)

.venv/installed-%: pyproject.toml constraints.txt
	$(call install,.[$*])

$(LOWEST)/installed: pyproject.toml constraints-lowest.txt
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install -q -c constraints-lowest.txt -e '.[test]'
	touch $@
