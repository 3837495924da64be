PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
LOWEST_PIP := .venv-lowest/bin/python -m pip install --quiet -c .venv-lowest/lowest.txt
EXTRAS := chgnet,comet,mace,mlflow,molecules,optuna,slurm,tensorboard,wandb
LOWEST_TORCH ?= 2.13.0

.PHONY: install demo test test-lowest lint

install: .venv/installed

# torch goes in first, so that no other package's range chooses its build.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) -e .
	touch $@

# matbench pins libraries of 2021, and is only the tests' oracle.
.venv/installed-dev: .venv/installed
	$(PIP) -e ".[dev,$(EXTRAS)]"
	$(PIP) --no-deps matbench==0.6
	touch $@

demo: .venv/installed
	$(BIN)/gnnzoo bench dielectric --folds 0 --data-dir demo --out runs/demo --set train.epochs=15 --set train.members=1
	$(BIN)/gnnzoo predict runs/demo/dielectric/fold_0/model.safetensors demo/NaCl.cif

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

# The tests with all dependencies but torch at their lower bounds. LOWEST_TORCH=2.9.1 lowers it too.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	$(PYTHON) scripts/lowest_versions.py > .venv-lowest/lowest.txt
	$(LOWEST_PIP) torch==$(LOWEST_TORCH)
	$(LOWEST_PIP) -e ".[dev,$(EXTRAS)]"
	$(LOWEST_PIP) --no-deps matbench==0.6
	.venv-lowest/bin/pytest -q -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
