KERNEL_VERSIONS := 6.1 6.12
VENV := $(BUILD)/venv
SETUP := DLFS_BUILD=$(BUILD) scripts/setup

TARGETS += $(VENV)/.ready

.PHONY: setup setup-demo setup-bench clean distclean

$(VENV)/.ready: $(wildcard requirements.txt */requirements.txt */*/requirements.txt)
	@$(SETUP) venv
	@touch $@

$(KERNEL_VERSIONS:%=build/kernels/%/release): build/kernels/%/release:
	@scripts/get-kernel $*

build/kernels/tools/checkpatch.pl:
	@scripts/get-kernel tools

setup: ## install all that building and testing need
	@$(SETUP) packages test
	@$(SETUP) venv test & scripts/get-kernel $(KERNEL_VERSIONS) tools; status=$$?; wait $$! && exit $$status

setup-demo:
	@$(SETUP) packages
	@$(SETUP) venv & scripts/get-kernel 6.12; status=$$?; wait $$! && exit $$status

setup-bench: ## also install the benchmarks' peers
	@$(SETUP) packages test bench
	@$(SETUP) venv test bench
	@scripts/get-kernel $(KERNEL_VERSIONS)

clean: ## remove what was built, but keep downloads (build/kernels, build/venv)
	[ ! -d $(BUILD) ] || find $(BUILD)/ -mindepth 1 -maxdepth 1 ! -name kernels ! -name venv -exec rm -rf {} +

distclean: ## remove all of build/
	rm -rf $(BUILD)
