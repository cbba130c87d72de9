# SPDX-License-Identifier: GPL-2.0
# Builds dlfs.ko in this folder, for the running kernel or for KDIR. DKMS can call it as it is.
KERNELRELEASE ?= $(shell uname -r)
KDIR ?= /lib/modules/$(KERNELRELEASE)/build

.PHONY: modules modules_install clean
modules modules_install clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) $@
