PYTHON ?= python3
BIN := .venv/bin
# uv does not read pip's settings, such as a folder that has a CPU build of torch.
LINKS := $(addprefix --find-links ,$(PIP_FIND_LINKS))
BUNDLE := pkg/nbsolve/labextension
NPM := npm --prefix labextension --silent
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

.PHONY: demo lab test test-slow bundle binder

demo: .venv/demo
	$(BIN)/python notebooks/demo.py

lab: .venv/demo
	$(BIN)/jupyter lab notebooks/1_first_repair.ipynb

test: .venv/dev labextension/node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(NPM) run lint
	$(NPM) run check
	$(PYTEST) -m "not slow"

test-slow: .venv/dev
	$(PYTEST) -m slow

bundle: labextension/node_modules
	$(NPM) run build

binder: $(BIN)/uv
	binder/check $(BIN)/uv

# One stamp for each extra. Trials cannot write bytecode, so it is compiled here.
# Even an editable install copies the bundle.
.venv/demo .venv/dev: pyproject.toml $(BUNDLE)/package.json | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode $(LINKS) --python $(BIN)/python \
		--reinstall-package nbsolve --editable ".[$(@F)]"
	$(BIN)/python -m compileall -q pkg
	touch $@

labextension/node_modules: labextension/package-lock.json
	$(NPM) ci --ignore-scripts
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
