# `make run` and `make test` need no root and no Slurm. `make test-slurm` and `make bench` need root on Debian 12.
VENV ?= .venv
BIN := $(VENV)/bin
# The lab's users must be able to read this one, so it lies outside the checkout and uses the system's Python.
LAB_VENV ?= /var/tmp/gputui-lab-venv

.PHONY: run test lint test-slurm bench docs screenshots lab-venv

run: $(VENV)/.app
	@$(BIN)/gputui $(ARGS) || test $$? = 130

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each worker has a lab of its own and mostly waits for it, so three suit two cores.
test-slurm: lab-venv
	$(LAB_VENV)/bin/pytest -m slurm -n 3 --dist loadfile tests/live

bench: lab-venv
	$(LAB_VENV)/bin/pip install -q nodetop==0.7.0 slurmate==0.8.0
	tests/lab/lab up
	trap 'tests/lab/lab down' EXIT; tests/lab/lab busy && tests/lab/lab as labuser $(LAB_VENV)/bin/python $(CURDIR)/benchmarks/run.py

docs: $(VENV)/.app
	$(BIN)/python docs/generate.py

screenshots: $(VENV)/.app
	$(BIN)/python screenshots/make.py

lab-venv:
	dpkg -s python3-venv >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qqy python3-venv; }
	umask 022; /usr/bin/python3 -m venv $(LAB_VENV) && $(LAB_VENV)/bin/pip install -q '.[test]'

$(VENV)/.app: pyproject.toml
	@sh tools/install.sh $(VENV) . && touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml
	@sh tools/install.sh $(VENV) '.[$*]' && touch $@
