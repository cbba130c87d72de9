FRAMEWORKS := $(BUILD)/venv/.frameworks

TEST_TARGETS += $(FRAMEWORKS)
TEST_STEPS += torch tensorflow

.PHONY: setup-frameworks test-torch test-tensorflow test-pip

setup-frameworks: $(FRAMEWORKS) ## install PyTorch, TensorFlow and their trainers in build/venv

# PyPI's PyTorch brings CUDA, 7 GB in all, which uv installs several times as fast as pip does.
# Only pip reads pip.conf, so it takes over if uv cannot reach a registry.
$(FRAMEWORKS): tests/python/frameworks.txt | $(BUILD)/venv/.ready
	@$(SETUP) venv test
	@echo "setup: installing the Python packages of $<"
	@$(@D)/bin/uv pip install --quiet --system-certs --python $(@D)/bin/python --requirement $< || \
		$(@D)/bin/pip install --quiet --no-compile --requirement $<
	@touch $@

test-torch: python $(FRAMEWORKS) ## test with PyTorch; ARGS="-k name" picks tests
	$(PYTEST) tests/python/frameworks/test_torch_*.py $(ARGS)

# In a process of its own, since PyTorch's workers fork and TensorFlow has threads.
test-tensorflow: python $(FRAMEWORKS) ## test with TensorFlow
	$(PYTEST) tests/python/frameworks/test_tensorflow_*.py $(ARGS)

test-pip: python ## install with pip from a checkout, a git URL, a source distribution and a wheel
	DLFS_TEST_PIP=1 $(PYTEST) tests/python/test_python_install.py $(ARGS)
