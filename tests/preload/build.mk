# One program, built so that it makes the plain, the 64 and the fortified calls.
PRELOAD_TESTS := $(addprefix $(BUILD)/tests/preload/calls-,plain 64 fortified fortified64)
TEST_TARGETS += $(PRELOAD_TESTS) $(BUILD)/tests/preload/static-cat

$(BUILD)/tests/preload/calls-64 $(BUILD)/tests/preload/calls-fortified64: OFFSETS := -D_FILE_OFFSET_BITS=64
$(BUILD)/tests/preload/calls-fortified $(BUILD)/tests/preload/calls-fortified64: FORTIFY := -D_FORTIFY_SOURCE=2

$(PRELOAD_TESTS): tests/preload/calls.c
	@mkdir -p $(@D)
	$(CC) -O2 -g $(WARNINGS) -D_GNU_SOURCE -U_FORTIFY_SOURCE $(OFFSETS) $(FORTIFY) $< -o $@

$(BUILD)/tests/preload/static-cat: tests/preload/static_cat.c
	@mkdir -p $(@D)
	$(CC) -O2 $(WARNINGS) -static $< -o $@
