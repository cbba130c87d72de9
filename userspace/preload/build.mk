PRELOAD_LIBRARY := $(BUILD)/lib/libdlfs-preload.so
PRELOAD_OBJECTS := $(call objects,$(wildcard userspace/preload/*.c))

TARGETS += $(PRELOAD_LIBRARY)
COMMAND_OBJECTS += $(call objects,userspace/preload/settings.c)

# Fortified headers define some of the very functions that are covered.
$(PRELOAD_OBJECTS): DLFS_CFLAGS += -fvisibility=hidden -U_FORTIFY_SOURCE

# Our zstd and LZ4 must not take the place of those that a program, or conda, brings along.
PRELOAD_LIBS = $(patsubst -lzstd,-l:libzstd.a,$(patsubst -llz4,-l:liblz4.a,$(LIBRARY_LIBS)))

# It exports the covers and nothing of the library, which a program may have a copy of.
$(PRELOAD_LIBRARY): $(PRELOAD_OBJECTS) $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs=ALL,--wrap=pthread_create,--as-needed,-z,defs,-z,nodelete \
		$^ $(PRELOAD_LIBS) -o $@
