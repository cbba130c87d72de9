.PHONY: bench-python

bench-python: ## measure the Python loader and the PyTorch data sets beside their peers
	@$(MAKE) -s setup-bench
	@$(MAKE) -s all setup-frameworks
	PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python -m python --build $(BUILD) $(ARGS)
