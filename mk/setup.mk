# `make setup`. What it installs decides how the rest is built, so it has to end before any other goal begins.
# Make sees to that for a makefile that it includes: it remakes that first, and then reads everything anew.
.PHONY: setup
setup:
	@:

ifeq ($(filter setup,$(MAKECMDGOALS))$(MAKE_RESTARTS),setup)
include $(BUILD)/setup.stamp
$(BUILD)/setup.stamp: FORCE
	PYTHON=$(PYTHON) mk/setup.sh $(VENV) "$(ORT_INCLUDE)" $(filter-out setup,$(MAKECMDGOALS))
	mkdir -p $(@D) && touch $@
endif

$(VENV)/made-from.txt:
	$(error The Python packages for this are not installed; run `make setup $(MAKECMDGOALS)`)
