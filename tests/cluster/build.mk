PACED_READER := $(BUILD)/tests/paced-reader
TEST_TARGETS += $(PACED_READER)

$(PACED_READER): $(call objects,tests/cluster/paced-reader.c) $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARY_LIBS) -o $@
