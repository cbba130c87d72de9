TARGETS += $(BUILD)/bin/mount.dlfs

$(BUILD)/bin/mount.dlfs: $(call objects,$(wildcard userspace/mount/*.c)) $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -Wl,--as-needed $^ $(LIBRARY_LIBS) -o $@
