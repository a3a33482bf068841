PYTHON ?= python3
BIN := .venv/bin
BIOME_VERSION := 2.6.12
BIOME := .venv/biome-$(BIOME_VERSION)/node_modules/.bin/biome

.PHONY: demo test test-slow soak lint docs bench

demo: .venv/ready
	$(BIN)/runlake ingest examples/runs -w demo-lake
	$(BIN)/runlake sql -w demo-lake -f examples/best_learning_rate.sql
	@echo
	@echo "To see these runs in your browser: $(BIN)/runlake ui -w demo-lake"

test: .venv/ready
	$(BIN)/pytest -q -n auto --dist loadfile -m "not slow"

test-slow: .venv/ready
	$(BIN)/pytest -q -n auto --dist loadfile -m slow

# For its options: make soak SOAK=--help
soak: .venv/ready
	PYTHONPATH=tests:tests/support $(BIN)/python -m soak $(SOAK)
	$(if $(SOAK),,FUZZ_SEEDS=0-8999 $(BIN)/pytest -q -s tests/fuzz)

lint: .venv/ready $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=.ci $(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pyright
	$(BIN)/sqlfluff lint sql
	$(BIOME) ci --error-on-warnings

docs: .venv/ready
	$(BIN)/python docs/generate.py

bench: .venv/ready
	$(BIN)/python benchmarks/run.py

# Only linting needs Node.
$(BIOME):
	npm install --silent --no-audit --no-fund --prefix .venv/biome-$(BIOME_VERSION) @biomejs/biome@$(BIOME_VERSION)

.venv/ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@
