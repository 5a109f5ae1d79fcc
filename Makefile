# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# One more than two cores, since many tests wait on other processes.
JOBS ?= 3

# ROS wheels and a ROS installation must never meet, so the environment remembers which it is for.
ROS := $(or $(ROS_DISTRO),wheels)
EXTRAS := dev
ifndef ROS_DISTRO
EXTRAS := dev,ros
endif
FOR_ROS := .venv/.for-$(ROS)
PACKAGES := .venv/.packages
MODELS := .venv/.models

.PHONY: setup demo test lint

setup: $(MODELS)

demo: setup
	$(BIN)/driveagent run --model bundled

# A ROS installation brings pytest plug-ins that do not load in a current pytest.
# The jobs fill the cores, so further threads would only spin.
# Tests start hundreds of processes, which would each compile the package without its bytecode.
test: setup
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(BIN)/python scripts/offline.py $(BIN)/python -m pytest \
		-p xdist.plugin --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(TESTS)

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(FOR_ROS):
	@$(PYTHON) scripts/check_python.py
	$(PYTHON) -m venv --clear .venv
	@touch $@

$(PACKAGES): $(FOR_ROS) setup.py constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch $@

$(MODELS): $(PACKAGES)
	$(BIN)/python scripts/download_models.py
	@touch $@
