NGINX := $(BUILD)/servers/nginx/usr/sbin/nginx
MINIO := $(BUILD)/servers/minio

TEST_TARGETS += $(NGINX) $(MINIO)/bin/minio

# Unpacked and not installed, since installing it would start a server on port 80.
$(NGINX):
	@mkdir -p $(BUILD)/servers
	cd $(BUILD)/servers && apt-get -qq -o APT::Sandbox::User="$$(id -un)" download nginx && \
		dpkg-deb --extract nginx_*.deb nginx && rm nginx_*.deb

# MinIO is in no Debian release. Without micromamba, the tests that need it skip and say so.
$(MINIO)/bin/minio:
	@mkdir -p $(BUILD)/servers && rm -rf $(MINIO)
	@! command -v micromamba >/dev/null || \
		micromamba create --quiet --yes --prefix $(abspath $(MINIO)) --channel conda-forge minio-server

.PHONY: test-pool
test-pool: setup-slurm $(NGINX) ## as root, run all tests of `dlfs pool`: slow ones, 16 hosts and Slurm too
	@$(MAKE) -s all
	DLFS_BUILD=$(BUILD) DLFS_TEST_POOL=1 $(VENV)/bin/python -m pytest tests/remote/test_remote_pool*.py
