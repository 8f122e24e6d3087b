# Each target makes .venv and gets the system tools that it needs, if they are missing.

export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Containers often set this. uv installs no bytecode, so every process would then compile
# TensorFlow's Python source anew, which takes several times as long as importing it.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
PYTEST_FLAGS ?= --numprocesses 2 --dist loadfile
QUICK_TESTS := tests/llvm tests/policy tests/storage tests/test_layering.py \
	tests/launcher/test_launcher_command.py tests/problems/test_inlining_r*.py tests/search/test_tune_search.py

.PHONY: demo quick test lint

demo: .venv/run.stamp
	tools/setup_system.sh demo
	$(BIN)/compiler-rl setup || echo "The demo goes on without the plugin."
	$(BIN)/compiler-rl demo --root_dir runs/demo

quick: .venv/dev.stamp
	tools/setup_system.sh test
	$(BIN)/pytest $(PYTEST_FLAGS) $(QUICK_TESTS)

test: .venv/dev.stamp
	tools/setup_system.sh test
	$(BIN)/compiler-rl setup --clang_path clang-19
	$(BIN)/compiler-rl setup --clang_path clang-22
	$(BIN)/pytest $(PYTEST_FLAGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	tools/setup_system.sh lint
	tools/lint_cpp.sh

.venv/%.stamp: pyproject.toml constraints.txt tools/setup_python.sh
	tools/setup_python.sh $*
	touch $@
