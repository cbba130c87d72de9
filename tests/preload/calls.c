// SPDX-License-Identifier: MIT
/* Prints what many calls give below ROOT. A volume has to print the same as the folder it is of. */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <locale.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define SHOW(call) show(#call, (long)(call))

static const char *root;
static char buffer[1 << 16];
/* Unknown to the compiler, which therefore calls the fortified forms. */
static volatile int read_only = O_RDONLY;
static volatile size_t some = 1000;

static long show(const char *call, long result)
{
	printf("%s = %ld %s\n", call, result, result < 0 ? strerror(errno) : "");
	return result;
}

static void show_bytes(const void *bytes, long length)
{
	unsigned int hash = 0;

	for (long i = 0; i < length; i++)
		hash = hash * 31 + ((const unsigned char *)bytes)[i];
	printf("  bytes %08x\n", hash);
}

static void show_path(const char *path)
{
	if (!path || strncmp(path, root, strlen(root)) != 0)
		errx(1, "%s is not below the root", path ? path : "NULL");
	printf("ROOT%s\n", path + strlen(root));
}

static void read_and_seek(const char *name)
{
	struct iovec parts[] = { { buffer, 10 }, { buffer + 10, 5000 } };
	int fd = SHOW(open(name, read_only)), copy = SHOW(dup(fd)), left = 0;

	show_bytes(buffer, SHOW(read(fd, buffer, some)));
	show_bytes(buffer, SHOW(read(copy, buffer, some)));
	show_bytes(buffer, SHOW(pread(fd, buffer, some, 77)));
	show_bytes(buffer, SHOW(readv(fd, parts, 2)));
	show_bytes(buffer, SHOW(preadv(fd, parts, 2, 3)));
	show_bytes(buffer, SHOW(preadv2(fd, parts, 2, -1, 0)));
	SHOW(pread(fd, buffer, some, -1));
	SHOW(ioctl(fd, FIONREAD, &left) ? -1 : left);
	SHOW(lseek(copy, -7, SEEK_END));
	SHOW(close(copy));
	show_bytes(buffer, SHOW(read(fd, buffer, some)));
	SHOW(read(fd, buffer, some));
	SHOW(lseek(fd, 0, SEEK_HOLE));
	SHOW(lseek(fd, -1, SEEK_SET));
	SHOW(write(fd, "x", 1));
	SHOW(fcntl(fd, F_GETFL) & O_ACCMODE);
	SHOW(fcntl(fd, F_GETFD));
	SHOW(isatty(fd) - 1);
	SHOW(flock(fd, LOCK_SH));
	SHOW(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL));
	SHOW(close(fd));
	SHOW(read(fd, buffer, some));
}

static void map_and_send(const char *name)
{
	int fd = openat(AT_FDCWD, name, read_only), ends[2];
	size_t size = (size_t)lseek(fd, 0, SEEK_END), page = (size_t)getpagesize();
	char *whole = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	char *part = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, size / page * page);
	off_t offset = 5;

	if (whole == MAP_FAILED || part == MAP_FAILED || pipe(ends))
		err(1, "cannot map %s", name);
	SHOW(mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, 0));
	SHOW(mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 1));
	SHOW(mprotect(whole, size, PROT_WRITE));
	show_bytes(buffer, read(ends[0], buffer, SHOW(sendfile(ends[1], fd, &offset, 999))));
	SHOW(offset);
	closefrom(fd);
	part[0]++;
	show_bytes(whole, (long)size);
	show_bytes(part, (long)page);
}

static void use_stream(FILE *stream)
{
	struct stat status;

	if (!stream)
		err(1, "cannot open a stream");
	SHOW(fstat(fileno(stream), &status) ? -1 : status.st_size);
	SHOW(ungetc(getc(stream), stream));
	show_bytes(buffer, SHOW(fread(buffer, 1, some, stream)));
	SHOW(ftell(stream));
	SHOW(fseek(stream, -100, SEEK_END));
	show_bytes(buffer, SHOW(fread(buffer, 1, some, stream)));
	SHOW(feof(stream));
	rewind(stream);
	show_bytes(buffer, SHOW(fread(buffer, 1, sizeof(buffer), stream)));
	SHOW(fclose(stream));
}

static void use_streams(const char *name)
{
	use_stream(fopen(name, "rb"));
	use_stream(fdopen(open(name, O_RDONLY), "r"));
	use_stream(freopen(name, "r", fopen("/dev/null", "r")));
	use_stream(freopen("cat/1.bin", "r", fopen(name, "r")));
}

static void pass_to_children(const char *name)
{
	char *arguments[] = { "sh", "-c", "head -c 9 | cksum; cksum cat/1.bin", NULL };
	char *environment[] = { "PATH=/usr/bin:/bin", NULL };
	int fd = open(name, O_RDONLY | O_CLOEXEC);
	posix_spawn_file_actions_t actions;
	pid_t pid = fork();

	if (!pid)
		_exit(read(fd, buffer, 11) != 11);
	waitpid(pid, NULL, 0);
	SHOW(lseek(fd, 0, SEEK_CUR));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
	/* Shown only after the child has printed, so that the lines have one order. */
	SHOW(posix_spawnp(&pid, "sh", &actions, NULL, arguments, environment) ||
	     waitpid(pid, NULL, 0) != pid);
	posix_spawn_file_actions_destroy(&actions);
	// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	pid = vfork();
	if (!pid) {
		dup2(fd, STDIN_FILENO);
		close(fd);
		if (chdir("dog") == 0)
			execle("/bin/sh", "sh", "-c", "head -c 9 | cksum; ls", NULL, environment);
		_exit(1);
	}
	// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	waitpid(pid, NULL, 0);
	show_bytes(buffer, SHOW(read(fd, buffer, some)));
	close(fd);
	fd = SHOW(open(name, O_RDONLY));
	SHOW(system("head -c 9 <&3 | cksum"));
	show_bytes(buffer, SHOW(read(fd, buffer, some)));
	close(fd);
}

static void describe(const char *name)
{
	int folder = open("dog", O_RDONLY | O_DIRECTORY), fd = open(name, O_PATH);
	struct stat by_name, by_fd, by_folder;
	struct statx extended;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "../%s", name);
	if (lstat(name, &by_name) || fstat(fd, &by_fd) || fstatat(folder, path, &by_folder, 0) ||
	    syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended))
		err(1, "cannot describe %s", name);
	SHOW(by_name.st_mode & S_IFMT);
	SHOW(by_name.st_nlink);
	SHOW(S_ISDIR(by_name.st_mode) ? 0 : extended.stx_size);
	SHOW(by_name.st_ino == by_fd.st_ino && by_name.st_dev == by_fd.st_dev);
	SHOW(by_name.st_ino == by_folder.st_ino && by_name.st_ino == extended.stx_ino);
	SHOW(read(fd, buffer, some));
	SHOW(read(folder, buffer, some));
	SHOW(access(name, R_OK));
	SHOW(faccessat(folder, path, X_OK, 0));
	SHOW(readlink(name, path, some));
	show_path(realpath(name, path));
	closefrom(folder);
}

static void list_folder(void)
{
	DIR *stream = opendir("cat");
	struct dirent **entries;
	long count = 0, position;
	glob_t matches;

	if (!stream || !readdir(stream))
		err(1, "cannot list");
	position = telldir(stream);
	snprintf(buffer, sizeof(buffer), "%s", readdir(stream)->d_name);
	while (readdir(stream))
		count++;
	SHOW(count);
	seekdir(stream, position);
	SHOW(strcmp(readdir(stream)->d_name, buffer));
	SHOW(faccessat(dirfd(stream), "1.bin", R_OK, 0));
	SHOW(closedir(stream));
	SHOW(opendir("cat/1.bin") ? 0 : -1);
	count = SHOW(scandir("dog", &entries, NULL, alphasort));
	for (long i = 0; i < count; i++)
		printf("%s %d\n", entries[i]->d_name, entries[i]->d_type);
	count = open("cat", O_RDONLY);
	SHOW(getdents64((int)count, buffer, sizeof(buffer)));
	SHOW(getdents64((int)count, buffer, sizeof(buffer)));
	close((int)count);
	SHOW(glob("*/[0-9d]*", GLOB_MARK, NULL, &matches));
	for (size_t i = 0; i < matches.gl_pathc; i++)
		puts(matches.gl_pathv[i]);
}

/* A sum, since the order of a folder's entries is the file system's choice. */
static long visits;

static int visit(const char *path, const struct stat *status, int type, struct FTW *position)
{
	visits += 1000003 * type + 1009 * position->level + 31 * position->base + strlen(path) +
		  (type == FTW_F ? status->st_size + 7 * access(path + position->base, R_OK) : 0);
	return strcmp(path + position->base, "deep") == 0 ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
}

static void walk_trees(void)
{
	SHOW(nftw(".", visit, 8, FTW_ACTIONRETVAL) ? -1 : visits);
	SHOW(nftw("dog/", visit, 8, FTW_ACTIONRETVAL | FTW_DEPTH) ? -1 : visits);
	SHOW(nftw("./dog", visit, 8, FTW_ACTIONRETVAL | FTW_CHDIR) ? -1 : visits);
	SHOW(nftw("dog", visit, 8, 0));
	SHOW(nftw("none", visit, 8, 0));
	show_path(getcwd(buffer, some));
}

int main(int argc, char **argv)
{
	static const char *const files[] = { "cat/1.bin", "cat/2.bin", "dog/large.bin" };
	wchar_t line[32];

	root = argv[argc - 1];
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (chdir(root) || !setlocale(LC_CTYPE, "C.UTF-8"))
		err(1, "cannot start");
	for (size_t i = 0; i < sizeof(files) / sizeof(*files); i++) {
		puts(files[i]);
		read_and_seek(files[i]);
		map_and_send(files[i]);
		use_streams(files[i]);
		pass_to_children(files[i]);
		describe(files[i]);
	}
	describe("dog/deep");
	list_folder();
	walk_trees();
	SHOW(fopen("none", "r") ? 0 : -1);
	SHOW(fgetws(line, 32, fopen("lines.txt", "r")) ? (long)wcslen(line) : -1);
	SHOW(fgetws(line, 32, fopen("dog/long.txt", "r")) ? (long)wcslen(line) : -1);
	SHOW(getwc(fopen("dog/long.txt", "r")));
	SHOW(close(STDIN_FILENO));
	SHOW(open("lines.txt", O_RDONLY));
	SHOW(getchar());
	return 0;
}
