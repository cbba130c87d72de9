# Other parts, which may be read before this one, name the archive in full:
#   $(BUILD)/lib/libdlfs-pack.a $(LIBRARY_ARCHIVE), linked with $(PACK_LIBS).
PACK_LIBS := -larchive -lz -lblkid -lutf8proc -lxxhash $(LIBRARY_LIBS)

$(BUILD)/lib/libdlfs-pack.a: $(call objects,$(wildcard userspace/pack/*.c))
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^
