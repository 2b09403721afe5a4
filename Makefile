# The embedded model's runtime and the C++ libraries have no wheels for a newer Python. uv finds one, or downloads it.
PYTHON ?= >=3.11,<3.15
UV := .venv-uv/bin/uv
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

binder: $(UV)
	binder/check $(UV)

# One stamp for each extra. Trials cannot write bytecode, so it is compiled here.
# Even an editable install copies the bundle.
.venv/demo .venv/dev: pyproject.toml $(BUNDLE)/package.json | $(UV) $(BIN)/python
	$(UV) pip install --compile-bytecode $(LINKS) --python $(BIN)/python \
		--reinstall-package nbsolve --editable ".[$(@F)]"
	$(BIN)/python -m compileall -q pkg
	touch $@

labextension/node_modules: labextension/package-lock.json
	$(NPM) ci --ignore-scripts
	touch $@

# It is seeded with pip, for the tour's `%pip`.
$(BIN)/python: | $(UV)
	$(UV) venv --quiet --seed --python '$(PYTHON)' .venv

$(UV):
	python3 -m venv .venv-uv
	$(@D)/pip install --quiet --disable-pip-version-check uv
