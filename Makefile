# `make demo` and `make test` set everything up: uv fetches the Python in .python-version.
UV := $(shell command -v uv || echo .tools/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/mcvopt demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

.venv/.installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --allow-existing .venv
	$(UV) pip install --python .venv --editable ".[dask,postgres]" --group dev
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
