.PHONY: bench-cluster

bench-cluster: ## measure how reading scales over 1 to 16 throttled members; ARGS="--runs 1" applies
	@$(MAKE) -s setup-demo
	@$(MAKE) -s $(PARALLEL) all
	@DLFS_BUILD=$(BUILD) scripts/bench-cluster $(ARGS)
