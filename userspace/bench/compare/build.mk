COMPARE_TOOLS := $(BUILD)/tools/compare-read $(BUILD)/tools/compare-read-only.so
TEST_TARGETS += $(COMPARE_TOOLS)

.PHONY: compare

$(BUILD)/tools/compare-read: $(LIBRARY_ARCHIVE) \
		$(call objects,$(addprefix userspace/bench/compare/,reader.c ways.c manifest.c meters.c))
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(LIBRARY_ARCHIVE) $(LIBRARY_LIBS) -lhiredis -o $@

$(BUILD)/tools/compare-read-only.so: $(call objects,userspace/bench/compare/read_only.c)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

compare: ## compare the kernel's path with SPDK's, and with ext4, XFS, EROFS and Redis; ARGS=--help
	@$(MAKE) -s setup
	@$(MAKE) -s all $(COMPARE_TOOLS)
	DLFS_BUILD=$(BUILD) PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python -m compare $(ARGS)
