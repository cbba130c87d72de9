LIBRARY_OBJECTS := $(call objects,$(wildcard libdlfs-uring/*.c))
LIBRARY_LIBS := -luring -lisal -llz4 -lzstd
# The tools link this archive, which also has the internal functions.
LIBRARY_ARCHIVE := $(BUILD)/lib/libdlfs-uring.a

$(LIBRARY_ARCHIVE): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^
