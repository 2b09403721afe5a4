PYTHON ?= python3
BIN := .venv/bin
# uv does not read pip's settings, such as a folder that has a CPU build of torch.
LINKS := $(addprefix --find-links ,$(PIP_FIND_LINKS))

.PHONY: demo lab test

demo: .venv/demo
	$(BIN)/python notebooks/demo.py

lab: .venv/demo
	$(BIN)/jupyter lab notebooks/quickstart.ipynb

test: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

# One stamp for each extra. Trials cannot write bytecode, so it is compiled here.
.venv/demo .venv/dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode $(LINKS) --python $(BIN)/python --editable ".[$(@F)]"
	$(BIN)/python -m compileall -q pkg
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
