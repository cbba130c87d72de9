TARGETS += $(BUILD)/bin/mkfs.dlfs

$(BUILD)/bin/mkfs.dlfs: $(call objects,userspace/mkfs/main.c) $(BUILD)/lib/libdlfs-pack.a $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(PACK_LIBS) -o $@
