.PHONY: bench-pack

$(BUILD)/tools/bench-make-tar: $(call objects,userspace/bench/pack/make_tar.c) $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARY_LIBS) -o $@

bench-pack: ## measure mkfs.dlfs beside tar and mkfs.erofs; ARGS="folders scale" picks parts
	@$(MAKE) -s setup-bench
	@$(MAKE) -s all $(BUILD)/tools/bench-make-tar
	PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python -m pack --build $(BUILD) $(ARGS)
