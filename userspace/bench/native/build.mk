NATIVE_BENCH_TOOLS := $(addprefix $(BUILD)/tools/,bench-epoch bench-lookup bench-lmdb)

.PHONY: bench

$(BUILD)/tools/bench-epoch $(BUILD)/tools/bench-lookup: $(BUILD)/tools/bench-%: \
		$(BUILD)/obj/userspace/bench/native/%.o $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/tools/bench-lmdb: $(BUILD)/obj/userspace/bench/native/lmdb.o
	@mkdir -p $(@D)
	$(LINK) $^ -llmdb -o $@

bench: ## measure the library beside fio, files, EROFS, LMDB, WebDataset and ArrayRecord
	@$(MAKE) -s setup-bench
	@$(MAKE) -s all $(NATIVE_BENCH_TOOLS)
	PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python -m native --build $(BUILD) $(ARGS)
