.PHONY: bench-preload

bench-preload: ## measure `dlfs run` beside loose files
	@$(MAKE) -s setup-demo
	@$(MAKE) -s all $(BUILD)/tools/read-files
	PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python -m preload --build $(BUILD) $(ARGS)
