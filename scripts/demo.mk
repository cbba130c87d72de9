READ_FILES := $(BUILD)/tools/read-files
TARGETS += $(READ_FILES)

$(READ_FILES): $(call objects,scripts/read-files.c)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

.PHONY: demo

# Through the environment, so that neither make nor the shell reads anything into the name.
unexport DATA
demo: export DEMO_DATA := $(value DATA)
demo: ## set up, pack a data set, read it, mount it over RDMA in a guest; DATA=folder uses yours
	@[ -z "$$DEMO_DATA" ] || [ -d "$$DEMO_DATA" ] || { echo "demo: DATA is not a folder" >&2; exit 2; }
	@$(MAKE) -s setup-demo
	@$(MAKE) -s $(PARALLEL) all
	@DLFS_BUILD=$(BUILD) scripts/demo/run $${DEMO_DATA:+"--data=$$DEMO_DATA"}
