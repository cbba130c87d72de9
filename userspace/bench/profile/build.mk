UNPROFILED := $(BUILD)/unprofiled

.PHONY: bench-profile

$(BUILD)/tools/bench-profile: $(call objects,userspace/bench/profile/overhead.c)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

bench-profile: ## measure what the profiler costs, on and off
	@$(MAKE) -s setup-demo
	@$(MAKE) -s python $(BUILD)/tools/bench-profile
	@$(MAKE) -s BUILD=$(UNPROFILED) CPPFLAGS=-DDLFS_WITHOUT_HOOKS $(UNPROFILED)/lib/libdlfs-uring.so
	PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python \
		userspace/bench/profile/profile_overhead.py --build $(BUILD) $(ARGS)
