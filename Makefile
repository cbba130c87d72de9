# Each part of the tree brings its own build.mk, which adds to these lists:
#   TARGETS  what `make` builds        TEST_TARGETS  what only `make test` needs
#   PLUGINS  what the library loads when it needs it
# Debian packages go in the part's packages.txt. A `## text` after a rule is its help.

VERSION := 0.1.0
BUILD ?= build
SANITIZE ?=

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
DLFS_CPPFLAGS := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DDLFS_VERSION='"$(VERSION)"'
DLFS_CFLAGS := -std=gnu11 -fPIC -pthread $(WARNINGS) $(SANITIZE_FLAGS)

COMPILE = $(CC) $(call includes,$<) $(DLFS_CPPFLAGS) $(CPPFLAGS) $(DLFS_CFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(SANITIZE_FLAGS) $(CFLAGS) $(LDFLAGS)

# The object files of a list of sources.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# archive NAME,SOURCES: the rule for build/lib/libdlfs-NAME.a, which programs share.
define archive
$(BUILD)/lib/libdlfs-$(1).a: $(call objects,$(2))
	@mkdir -p $$(@D)
	rm -f $$@ && $(AR) rcs $$@ $$^
endef
archives = $(1:%=$(BUILD)/lib/libdlfs-%.a)

TARGETS :=
TEST_TARGETS :=
PLUGINS :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all help

include libdlfs-uring/build.mk
include $(wildcard kmod/build.mk userspace/lib/*/build.mk userspace/*/build.mk \
	userspace/cmd/*/build.mk tests/*/build.mk \
	docs/build.mk packaging/build.mk scripts/*.mk)

all: $(TARGETS) $(PLUGINS) ## build the programs, the libraries and the Python package

$(BUILD)/.libraries-checked: scripts/check-libraries
	@$< $(CC) $(CPPFLAGS)
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/.libraries-checked
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

help: ## list these targets
	@grep -hE '^[a-z0-9_-]+:.*## ' $(MAKEFILE_LIST) | sort | sed -E 's/:.*## /\t/' | expand -t 22

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
