# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# One more than two cores, since many tests wait on other processes.
JOBS ?= 3

# ROS wheels and a ROS installation must never meet, so the environment remembers which it is for.
ROS := $(or $(ROS_DISTRO),wheels)
DEMO_INSTALL := .
FULL_INSTALL := .[dev]
ifndef ROS_DISTRO
DEMO_INSTALL := .[ros]
FULL_INSTALL := .[dev,ros]
endif
FOR_ROS := .venv/.for-$(ROS)
DEMO_PACKAGES := .venv/.demo-packages
DEMO_MODELS := .venv/.demo-models
PACKAGES := .venv/.packages
MODELS := .venv/.models

# A ROS installation brings pytest plug-ins that do not load in a current pytest.
# The jobs fill the cores, so further threads would only spin.
# Tests start hundreds of processes, which would each compile the package without its bytecode.
PYTEST = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
	$(BIN)/python scripts/offline.py $(BIN)/python -m pytest \
	-p xdist.plugin --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test test-fast lint

setup: $(MODELS)

demo: $(DEMO_MODELS)
	$(BIN)/driveagent run carla_scenarios/routes/scenario_types.xml --routes OppositeVehicleTakingPriority --model bundled

test: setup
	$(PYTEST) $(TESTS)

# test/support/tiers.py says which tests are slow.
test-fast: setup
	$(PYTEST) -m 'not slow' $(TESTS)

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(FOR_ROS):
	@$(PYTHON) scripts/check_python.py
	$(PYTHON) -m venv --clear .venv
	@touch $@

$(DEMO_PACKAGES): $(FOR_ROS) setup.py constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable '$(DEMO_INSTALL)'
	@touch $@

$(DEMO_MODELS): $(DEMO_PACKAGES)
	$(BIN)/python scripts/download_models.py --demo
	@touch $@

# The full set-up includes the demo's.
$(PACKAGES): $(FOR_ROS) setup.py constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable '$(FULL_INSTALL)'
	@touch $(DEMO_PACKAGES) $@

$(MODELS): $(PACKAGES)
	$(BIN)/python scripts/download_models.py
	@touch $(DEMO_MODELS) $@
