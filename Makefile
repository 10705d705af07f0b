PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# A build holds a hash of its sources, so no file's date decides whether it is fresh.
IS_BUILT := $(BIN)/python -c 'from benchmark_ngm.support import core; exit(not core.find())'
BUILD := $(BIN)/python setup.py --quiet build_ext --inplace
# A file's tests share runs, so they stay in one process.
PYTEST := $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
ESTIMATOR_TESTS := -q --numprocesses 2 $(addprefix tests/api/test_,drop_in.py estimator.py cross_validation.py)
LOWER_BOUNDS = $(shell sed -nE 's/^    "(numpy|scipy|scikit-learn)>=(.*)",/\1==\2/p' pyproject.toml)
RUN := outputs/quickstart-$(shell date +%Y%m%d-%H%M%S)

WARNINGS := -std=c++17 -Wall -Wextra -Werror
HEADERS = $(shell $(BIN)/python -c 'import nanobind, sysconfig; \
	print("-isystem", nanobind.include_dir(), "-isystem", sysconfig.get_path("include"))')
CHECK := $(WARNINGS) -pthread -Icore core/team.cpp
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
ARM_CXX ?= aarch64-linux-gnu-g++

.PHONY: run install core lint quick test site pictures other-processors other-versions bench sanitize sanitize-memory sanitize-threads aarch64
.NOTPARALLEL:

# Without a compiler the build only warns, and NumPy does the core's work.
run: .venv/library
	@$(IS_BUILT) || $(BUILD)
	@mkdir -p outputs
	@echo "Running configs/quickstart.yml. Its progress is in $(RUN).log."
	@$(BIN)/benchopt run . --config configs/quickstart.yml --no-plot --output $(RUN).parquet > $(RUN).log
	@$(BIN)/benchmark-ngm report $(RUN).parquet

install: .venv/extras core

core: .venv/library
	@$(IS_BUILT) || NGM_KERNELS=native $(BUILD)

lint: .venv/extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror core/*.?pp core/*/*.?pp tests/core/*.?pp
	$(CXX) -fsyntax-only $(WARNINGS) $(HEADERS) -DNGM_SOURCE_HASH='""' core/*.cpp

quick: install
	$(PYTEST) -m "not slow" --ignore tests/methods/test_gpu_plan.py \
		$(addprefix --ignore tests/backends/test_,cuda_routes.py torch.py triton.py)

# benchopt test starts the first python on the PATH, so it needs the environment activated.
test: install lint
	$(PYTEST)
	. $(BIN)/activate && benchopt test . --skip-env -q

# No trace may depend on the BLAS's kernels or on the number of threads.
other-processors: install
	OPENBLAS_CORETYPE=Nehalem $(BIN)/pytest -q tests/methods/test_golden_traces.py
	OMP_NUM_THREADS=1 $(BIN)/pytest -q tests/methods/test_golden_traces.py

# As a user installs it: without constraints.txt, and so with whatever pip finds today.
other-versions:
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install --quiet . pytest pytest-xdist
	.venv-newest/bin/pytest $(ESTIMATOR_TESTS)
	.venv-newest/bin/benchmark-ngm init .venv-newest/benchmark
	cd .venv-newest/benchmark && export BENCHOPT_RAISE_ON_ERROR=1 && \
		../bin/benchopt run . --config configs/quickstart.yml --no-plot --output quick > run.log && \
		../bin/benchmark-ngm report outputs/quick.parquet
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet . pytest pytest-xdist $(LOWER_BOUNDS)
	.venv-oldest/bin/pytest $(ESTIMATOR_TESTS)

# The board links to a manual that is already in its folder.
site: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs site/manual
	$(BIN)/benchmark-ngm leaderboard -o site

pictures: install
	NGM_RENEW_PICTURES=1 $(BIN)/pytest -q tests/test_tutorials.py

bench: install
	$(BIN)/python -m benchmark_ngm.bench.race $(ARGS)

sanitize: sanitize-memory sanitize-threads

# This build goes into a copy of the package, where nothing else can find it. Python was not built
# with the sanitizer, so its library is preloaded, and what Python leaks is not reported.
sanitize-memory: .venv/extras
	rm -rf build/sanitize
	NGM_KERNELS=native NGM_CXXFLAGS='-O1 -g1 $(SANITIZERS)' \
		$(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib build/sanitize
	NGM_KERNELS=native PYTHONPATH=build/sanitize ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest -q --capture=sys $(addprefix tests/backends/test_,kernels.py row_loops.py) tests/data/test_scanner.py \
		$(addprefix tests/methods/test_l1_penalties.py::test_the_core_,agrees_with_the_definitions checks_its_indices)

sanitize-threads:
	@mkdir -p build
	for part in team kernels; do \
		$(CXX) -O1 -g1 -fsanitize=thread $(CHECK) tests/core/check_$$part.cpp -o build/check && \
		build/check || exit; done

aarch64:
	@mkdir -p build
	for part in team kernels; do \
		$(ARM_CXX) -O3 -Wno-psabi -static $(CHECK) tests/core/check_$$part.cpp -o build/check && \
		qemu-aarch64 build/check || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip builds the core as it installs. The tools stay, so that a later build needs no network.
# The clone goes on the path, or a script beside it would import the clone's folder as the package.
.venv/library: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) setuptools nanobind --editable .
	pwd > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/benchmark_ngm.pth"
	touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[torch,peers,cluster,docs,dev]'
	@# An oracle of the tests. Its declared dependencies would bring torchvision.
	$(INSTALL) --no-deps curvlinops-for-pytorch einconv einops linear_operator opt_einsum
	touch .venv/library $@
