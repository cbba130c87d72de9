// SPDX-License-Identifier: GPL-2.0
/*
 * CRC32C. The CPU's instruction is far faster than tables, except where it is emulated, so the
 * two are timed once, as the RAID code does with its choices.
 */
#include <linux/jump_label.h>
#include <linux/ktime.h>

#include "internal.h"

#define TRIALS 4

static DEFINE_STATIC_KEY_FALSE(tables_are_faster);

/* The same function as user space has: start with 0, and pass the result back in to go on. */
u32 dlfs_crc32c(u32 checksum, const void *bytes, unsigned int length)
{
	if (static_branch_unlikely(&tables_are_faster))
		return ~dlfs_crc32c_by_tables(~checksum, bytes, length);
	return ~crc32c(~checksum, bytes, length);
}

static u64 __init best_time(void)
{
	const void *page = page_address(ZERO_PAGE(0));
	u64 best = U64_MAX;

	for (int trial = 0; trial < TRIALS; trial++) {
		u64 start = ktime_get_ns();
		u32 checksum = dlfs_crc32c(0, page, DLFS_BLOCK_BYTES);

		barrier_data(checksum);
		best = min(best, ktime_get_ns() - start);
	}
	return best;
}

int __init dlfs_checksum_init(void)
{
	u64 by_default = best_time();

	static_branch_enable(&tables_are_faster);
	if (best_time() >= by_default / 2)
		static_branch_disable(&tables_are_faster);
	else
		pr_info("dlfs: CRC32C by tables, which are faster on this CPU\n");
	if (dlfs_crc32c(0, "123456789", 9) == 0xe3069283)
		return 0;
	pr_err("dlfs: this kernel's CRC32C is not the format's\n");
	return -EINVAL;
}
