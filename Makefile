# Each target makes .venv and gets the system tools that it needs, if they are missing.

export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
PYTEST_FLAGS ?= --numprocesses 2 --dist loadfile

.PHONY: demo test lint

demo: .venv/run.stamp
	tools/setup_system.sh demo
	$(BIN)/compiler-rl demo --root_dir runs/demo

test: .venv/dev.stamp
	tools/setup_system.sh test
	$(BIN)/pytest $(PYTEST_FLAGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/%.stamp: pyproject.toml constraints.txt tools/setup_python.sh
	tools/setup_python.sh $*
	touch $@
