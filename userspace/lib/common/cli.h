/* SPDX-License-Identifier: MIT */
/*
 * The option parser of all programs. One table of options gives the parsing, the range checks
 * and the text of --help:
 *
 *	static const struct cli_option options[] = {
 *		{ "batch", "N", "samples in a batch", CLI_NUMBER(struct request, batch, 1, 4096) },
 *		{ "null", NULL, "end names with 0", CLI_FLAG(struct request, zero), .letter = '0' },
 *		{ 0 },
 *	};
 */
#ifndef COMMON_CLI_H
#define COMMON_CLI_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "array.h"

#define EXIT_USAGE 2
#define CLI_MAX_GROUPS 4

struct cli_option;

/* Stores `value`, which is NULL for a flag. Returns 0, or an error with a message. */
typedef int cli_setter(void *field, const struct cli_option *option, const char *value);

/* A row with nothing but `help` is a heading. A row of zeros ends the table. */
struct cli_option {
	const char *name;     /* without its dashes; NULL if there is only a letter */
	const char *argument; /* what --help calls the value; NULL if the option takes none */
	const char *help;     /* may have several lines; NULL hides the option */
	cli_setter *set;
	size_t offset; /* of the field within the group's target */
	size_t size;
	uint64_t least;
	uint64_t most;
	const char *const *words;
	char letter;
	bool may_be_empty;
	bool has_optional_value; /* as in -C or -C3 */
};

typedef ARRAY_OF(const char *) cli_list;

cli_setter cli_set_bits, cli_set_text, cli_add_text, cli_set_number, cli_set_size, cli_set_choice;
/* These take a name or a number, and store the number. */
cli_setter cli_set_user, cli_set_group;

/* What an option does with `field` of `type`. An integer field may have any width. */
#define CLI_FIELD(type, field, setter) \
	.set = (setter), .offset = offsetof(type, field), .size = sizeof(((type *)0)->field)
#define CLI_FLAG(type, field) CLI_BITS(type, field, true)
#define CLI_BITS(type, field, bits) CLI_FIELD(type, field, cli_set_bits), .most = (bits)
#define CLI_TEXT(type, field) CLI_FIELD(type, field, cli_set_text)
#define CLI_LIST(type, field) CLI_FIELD(type, field, cli_add_text) /* a cli_list */
#define CLI_NUMBER(type, field, lowest, highest) \
	CLI_FIELD(type, field, cli_set_number), .least = (lowest), .most = (highest)
#define CLI_SIZE(type, field, lowest) CLI_FIELD(type, field, cli_set_size), .least = (lowest)
/* Stores the value's index among `choices`, which end with NULL. */
#define CLI_CHOICE(type, field, choices) CLI_FIELD(type, field, cli_set_choice), .words = (choices)
/* The setter gets the group's whole target. */
#define CLI_CALL(setter) .set = (setter)

struct cli_group {
	const struct cli_option *options;
	void *target;
};

struct cli_syntax {
	const char *usage; /* --help starts with it; its first line follows a usage error */
	const char *notes; /* --help ends with it; may be NULL */
	struct cli_group groups[CLI_MAX_GROUPS];
	int least_operands;
	int most_operands;
	bool takes_command; /* the words after -- are a command, and no operands */
	int usage_status;   /* 0 means EXIT_USAGE */
};

struct cli_arguments {
	char **operands;
	int operand_count;
	char **command; /* ends with NULL; is NULL itself if no command was given */
};

/* Exits after --help and --version, and with a message if the arguments are wrong. */
struct cli_arguments cli_parse(int argc, char **argv, const struct cli_syntax *syntax);

/* Like cli_parse(), but returns an error, for ranks that must fail together. */
int cli_try_parse(int argc, char **argv, const struct cli_syntax *syntax,
		  struct cli_arguments *arguments);

/* Prints the message and the usage line, and exits: for rules that span several options. */
_Noreturn void cli_refuse(const struct cli_syntax *syntax, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* For a setter whose value has several parts: parses one as a number within a range. */
int cli_parse_number(const struct cli_option *option, const char *text, uint64_t least,
		     uint64_t most, uint64_t *number);

/* Fails if `path` is a URL, for programs that take only files. The message shows no secret. */
int refuse_url(const char *path);

/* Prints dlfs_error() if `error` is negative. Returns the exit status. */
int exit_status(int error);

#endif
