# Linked statically, so that the guest charges the readers for no library's pages.
$(BUILD)/tools/mount-pass: $(call objects,userspace/bench/mount/pass.c)
	@mkdir -p $(@D)
	$(LINK) -static $^ -o $@

.PHONY: bench-mount
bench-mount: ## measure the mount beside ext4, XFS and EROFS in a guest; ARGS=--help
	@$(SETUP) packages bench
	@$(MAKE) -s $(BUILD)/tools/mount-pass $(addprefix $(BUILD)/bin/,dlfs mkfs.dlfs)
	@DLFS_BUILD=$(BUILD) python3 -B userspace/bench/mount/bench.py $(ARGS)
