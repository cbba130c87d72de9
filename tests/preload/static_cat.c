// SPDX-License-Identifier: MIT
/* Copies a descriptor to standard output. It is linked statically, so no call of it is covered. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int fd = argc > 1 ? (int)strtol(argv[1], NULL, 10) : STDIN_FILENO;
	static char buffer[1 << 16];
	ssize_t length;

	while ((length = read(fd, buffer, sizeof(buffer))) > 0)
		if (write(STDOUT_FILENO, buffer, (size_t)length) != length)
			err(1, "write");
	if (length < 0)
		err(1, "read");
	return 0;
}
