# Each suites/NAME.py or suites/NAME/ has the target bench-NAME. `needs.bench-NAME` lists what it
# needs beyond `all`.
TOOLS := $(BUILD)/tools
READERS := userspace/bench/readers
SUITES := $(filter-out __%,$(basename $(notdir $(wildcard userspace/bench/suites/*.py \
	$(patsubst %/__init__.py,%,$(wildcard userspace/bench/suites/*/__init__.py))))))
BENCH = DLFS_BUILD=$(BUILD) PYTHONPATH=userspace/bench:scripts/demo $(VENV)/bin/python -m harness

.PHONY: bench compare unprofiled-library $(SUITES:%=bench-%)

$(SUITES:%=bench-%): bench-%:
	@$(MAKE) -s setup-bench
	@$(MAKE) -s all $(needs.$@)
	@$(BENCH) $* $(ARGS)

bench: bench-library ## measure the library beside fio, files, EROFS, LMDB and more; ARGS=--help
needs.bench-library := $(addprefix $(TOOLS)/bench-,epoch lookup lmdb)

bench-python: ## measure the Python loader and the PyTorch data sets beside their peers
needs.bench-python := setup-frameworks

bench-tf_data: ## measure dlfs.tensorflow beside TFRecordDataset
needs.bench-tf_data := setup-frameworks

bench-rows: ## measure rows of text beside Hugging Face datasets, Lance, LitData and Streaming
needs.bench-rows := setup-frameworks $(BUILD)/bench/streaming

bench-remote: ## measure reading from an object store beside LitData, Streaming and WebDataset
needs.bench-remote = $(needs.bench-rows) $(TOOLS)/bench-link $(NGINX)

# Streaming pins older releases of NumPy and Transformers, but runs with those of the venv.
$(BUILD)/bench/streaming:
	$(VENV)/bin/pip install -q --no-deps --target $@ \
		mosaicml-streaming Brotli catalogue cramjam python-snappy zstd

bench-vision: ## measure dlfs.vision beside ImageFolder, tf.data, DALI, FFCV and SPDL
needs.bench-vision := setup-frameworks $(BUILD)/bench/vision-peers

# They run with the venv's NumPy and PyTorch. FFCV is compiled, and is left out if that fails.
$(BUILD)/bench/vision-peers:
	$(VENV)/bin/pip install -q --no-deps --target $@ timm spdl spdl-core spdl-io \
		nvidia-dali-cuda120 nvidia-nvimgcodec-cu12 nvidia-libnvcomp-cu12 libcst makefun nvtx \
		assertpy fastargs llvmlite numba opencv-python-headless pytorch-pfn-extras terminaltables
	-$(VENV)/bin/pip install -q --no-deps --target $@ ffcv

bench-tokens: ## measure token windows beside fio, np.memmap and LitData, and mixtures

bench-preload: ## measure `dlfs run` beside loose files

bench-fuse: ## measure `dlfs mount` beside loose files and squashfuse

bench-pack: ## measure mkfs.dlfs beside tar and mkfs.erofs
needs.bench-pack := $(TOOLS)/bench-tar

bench-pool: ## measure `dlfs pool` on 2 to 16 network namespaces with throttled disks

bench-staging: ## measure a rank's CPU and memory in dlfs-stage, at 1 to 16 ranks
needs.bench-staging := $(TOOLS)/bench-tar

bench-profile: ## measure what the profiler costs, on and off
needs.bench-profile := $(TOOLS)/bench-profile unprofiled-library setup-frameworks

bench-mount: ## measure the mount beside FUSE, ext4, XFS and EROFS in a guest
needs.bench-mount := $(TOOLS)/read-files-static

bench-cluster: ## measure how reading scales over 1 to 16 throttled members

needs.bench-compare := $(TOOLS)/bench-compare $(TOOLS)/bench-read-only.so
compare: ## compare the kernel's path with SPDK's, and with ext4, XFS, EROFS and Redis; ARGS=--help
	@$(MAKE) -s setup
	@$(MAKE) -s all $(needs.bench-compare)
	@$(BENCH) compare --output $(BUILD)/compare $(ARGS)

DLIO := $(BUILD)/bench/dlio
SERVERS := $(abspath $(BUILD))/servers
.PHONY: setup-dlio setup-stores
setup-dlio: setup-frameworks $(DLIO) ## install DLIO, for `make compare`

# DLIO asks for DALI and torchaudio, which it does not use here, and the venv has its other needs.
# It imports TensorFlow even for PyTorch, at 250 MB a rank, so an empty module hides that.
$(DLIO): | setup-frameworks
	$(VENV)/bin/pip install -q --no-deps --target $@ dlio-benchmark==2.0.0 pydftracer==1.0.2 \
		hydra-core==1.3.8 omegaconf==2.3.0 antlr4-python3-runtime==4.9.3 mpi4py
	@touch $@/tensorflow.py

setup-stores: ## install MinIO, Ceph, MongoDB and Cassandra under build/, for `make compare`
	@$(SETUP) packages test stores
	@$(SETUP) venv test
	@$(MAKE) -s $(BUILD)/bench/stores $(MINIO)/bin/minio $(addprefix $(SERVERS)/,ceph cassandra mongodb)

$(BUILD)/bench/stores:
	$(VENV)/bin/pip install -q --target $@ cassandra-driver hiredis pymongo redis

# Unpacked and not installed, since installing would enable services.
$(SERVERS)/ceph:
	@rm -rf $@.partial && mkdir -p $@.partial
	cd $@.partial && apt-get -qq -o APT::Sandbox::User="$$(id -un)" download \
		ceph-base ceph-common ceph-mon ceph-osd python3-rados && \
		for package in *.deb; do dpkg-deb --extract $$package . && rm $$package || exit; done
	@mv $@.partial $@

$(SERVERS)/cassandra:
	mvn --quiet --batch-mode --file userspace/bench/suites/compare/stores/pom.xml \
		dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=$@.partial
	@mv $@.partial $@

$(SERVERS)/mongodb:
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $@ --channel conda-forge mongodb; \
	else echo "MinIO and MongoDB are left out, since they need micromamba"; fi

SIMPLE_READERS := $(addprefix $(TOOLS)/bench-,epoch link lookup lmdb tar profile)
TEST_TARGETS += $(SIMPLE_READERS) $(needs.bench-compare)

$(SIMPLE_READERS): $(TOOLS)/bench-%: $(BUILD)/obj/$(READERS)/%.o
$(TOOLS)/bench-compare: $(call objects,$(wildcard $(READERS)/compare/*.c))
$(SIMPLE_READERS) $(TOOLS)/bench-compare: $(LIBRARY_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(LIBRARY_ARCHIVE) -Wl,--as-needed $(LIBRARY_LIBS) -llmdb -lhiredis -o $@

$(TOOLS)/bench-read-only.so: $(call objects,$(READERS)/read-only.c)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

# Linked statically, so that the guest charges the reader for no library's pages.
$(TOOLS)/read-files-static: $(call objects,scripts/read-files.c)
	@mkdir -p $(@D)
	$(LINK) -static $^ -o $@

unprofiled-library:
	@$(MAKE) -s BUILD=$(BUILD)/unprofiled CPPFLAGS=-DDLFS_WITHOUT_HOOKS \
		$(BUILD)/unprofiled/lib/libdlfs-uring.so
