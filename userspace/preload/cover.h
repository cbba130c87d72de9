/* SPDX-License-Identifier: MIT */
/* How a function of the C library is replaced, and how our own calls get past the replacement. */
#ifndef PRELOAD_COVER_H
#define PRELOAD_COVER_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

_Static_assert(sizeof(long) == 8, "each 64 form is taken to be the same as its plain form");

#define EXPORTED __attribute__((visibility("default")))

/* Starts the definition of cover_NAME, which programs see as NAME. */
#define COVER(type, name, ...)                                  \
	EXPORTED type cover_##name(__VA_ARGS__) __asm__(#name); \
	type cover_##name(__VA_ARGS__)

/* Exports a cover under one more name. */
#define ALSO_AS(name, other)                                            \
	EXPORTED __typeof__(cover_##name) cover_##other __asm__(#other) \
		__attribute__((alias(#name)))

/* Lets a list in brackets be one argument of a macro. */
#define UNWRAP(...) __VA_ARGS__

/* The function that a cover replaces. */
#define NEXT(name)                                                                      \
	({                                                                              \
		static void *_Atomic next_one;                                          \
		(__typeof__(&cover_##name))(next_one ?: next_symbol(&next_one, #name)); \
	})

void *next_symbol(void *_Atomic *found, const char *name);

/* A system call that no cover sees. */
EXPORTED long cover_syscall(long number, ...) __asm__("syscall");
#define RAW_CALL(...) NEXT(syscall)(__VA_ARGS__)

/* Above 0 while the thread runs our code or the library's. Every cover then stands aside. */
extern _Thread_local unsigned int guard_depth __attribute__((tls_model("initial-exec")));

struct guard {
	int saved_errno;
	int cancel_state;
};

struct guard guard_enter(bool is_alone);
void guard_leave(const struct guard *guard);

/*
 * To the end of the scope: covers stand aside, volumes stay open, the process does not fork, and
 * the thread is not cancelled. Then errno is as before. Guards nest; the outermost one counts.
 */
#define GUARD() const struct guard guard __attribute__((cleanup(guard_leave))) = guard_enter(false)

/* The same, and no other thread is under a guard. */
#define GUARD_ALONE() \
	const struct guard guard __attribute__((cleanup(guard_leave))) = guard_enter(true)

/* Turns a negative errno value into the C library's form. Call it outside any guard. */
static inline long answer(long result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

/* The same, for calls that return a pointer. */
static inline void *answer_null(int error)
{
	errno = -error;
	return (void *)0;
}

#endif
