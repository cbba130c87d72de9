// SPDX-License-Identifier: MIT
/* Files that are not themselves samples: fields, and TFRecord files put together again. */
#include "harness.h"

TEST(each_field_is_a_file_with_only_its_own_bytes)
{
	static const char *const fields[] = { "pairs/a.cls", "pairs/a.jpg", "pairs/b.cls",
					      "pairs/b.jpg", "pairs/c.cls", "pairs/c.jpg" };
	const char *bytes;

	use_volume("fields", "");
	for (enum access access = 0; access < ACCESS_COUNT; access++)
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			EXPECT_EQ(0, check_file(access, fields[i]));
	bytes = mmap(NULL, 3, PROT_READ, MAP_SHARED, open("pairs/a.cls", O_RDONLY), 0);
	for (int at = 3; at < getpagesize(); at++)
		ASSERT_EQ(0, bytes[at]);
}

TEST(the_key_of_a_sample_with_fields_is_not_shown)
{
	use_volume("fields", "");
	EXPECT_SHELL(0, "cd pairs && echo *");
	EXPECT_STREQ("a.cls a.jpg b.cls b.jpg c.cls c.jpg\n", shell_text);
	EXPECT_ERRNO(ENOENT, access("pairs/a", F_OK));
}

TEST(a_tfrecord_file_is_listed_once_and_reads_as_it_was)
{
	static char source[2 << 20], ours[2 << 20];
	ssize_t size =
		read_by(BY_READ, VOLUMES "/sources/data.tfrecord", 0, source, sizeof(source));
	uint64_t random = 1;

	use_volume("records", "");
	EXPECT_SHELL(0, "find . -type f");
	EXPECT_STREQ("./data.tfrecord\n", shell_text);
	for (enum access access = 0; access < ACCESS_COUNT; access++) {
		ASSERT_EQ(size, read_by(access, "data.tfrecord", 0, ours, sizeof(ours)));
		EXPECT_EQ(0, memcmp(source, ours, size));
	}
	/* The first records are so short that these ranges start and end in their framing. */
	for (int round = 0; round < 300; round++) {
		size_t offset = next_random(&random) % 600, length = next_random(&random) % 50;

		ASSERT_EQ(length, read_by(round % 2, "data.tfrecord", offset, ours, length));
		ASSERT_EQ(0, memcmp(source + offset, ours, length));
	}
}

TEST_HARNESS_MAIN
