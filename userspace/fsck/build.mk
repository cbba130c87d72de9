TARGETS += $(BUILD)/bin/fsck.dlfs

$(BUILD)/bin/fsck.dlfs: $(call objects,$(wildcard userspace/fsck/*.c)) $(BUILD)/lib/libdlfs-pack.a $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ -lblkid $(LIBRARY_LIBS) -o $@
