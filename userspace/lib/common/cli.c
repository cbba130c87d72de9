// SPDX-License-Identifier: MIT
#include "cli.h"

#include <getopt.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "dlfs.h"

#define MAX_OPTIONS 96
#define HELP_COLUMN 26
#define LONG_OPTION 0x100 /* getopt_long() returns this plus the option's index */

/* The options of all groups, in the forms that getopt_long() takes. */
struct parser {
	const struct cli_option *options[MAX_OPTIONS];
	void *targets[MAX_OPTIONS];
	size_t count;
	struct option names[MAX_OPTIONS + 1];
	char letters[3 * MAX_OPTIONS + 2];
};

static void store(void *field, size_t size, uint64_t number)
{
	size_t skipped = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(number) - size : 0;

	memcpy(field, (char *)&number + skipped, size);
}

int cli_set_bits(void *field, const struct cli_option *option, const char *value)
{
	unsigned char bits[sizeof(uint64_t)];

	(void)value;
	store(bits, option->size, option->most);
	for (size_t at = 0; at < option->size; at++)
		((unsigned char *)field)[at] |= bits[at];
	return 0;
}

int cli_set_text(void *field, const struct cli_option *option, const char *value)
{
	(void)option;
	*(const char **)field = value;
	return 0;
}

int cli_add_text(void *field, const struct cli_option *option, const char *value)
{
	(void)option;
	return array_push((cli_list *)field, value);
}

int cli_parse_number(const struct cli_option *option, const char *text, uint64_t least,
		     uint64_t most, uint64_t *number)
{
	if (dlfs_parse_count(option->name, text, most, number))
		return dlfs_fail(EINVAL, "--%s", dlfs_error());
	if (*number < least)
		return dlfs_fail(EINVAL, "--%s must be at least %" PRIu64, option->name, least);
	return 0;
}

int cli_set_number(void *field, const struct cli_option *option, const char *value)
{
	uint64_t number;
	int error = cli_parse_number(option, value, option->least, option->most, &number);

	if (!error)
		store(field, option->size, number);
	return error;
}

static int set_id(void *field, const struct cli_option *option, const char *value,
		  const uint32_t *named)
{
	uint64_t number = named ? *named : 0;
	int error = named ? 0 : cli_parse_number(option, value, 0, UINT32_MAX - 1, &number);

	if (!error)
		store(field, option->size, number);
	return error;
}

int cli_set_user(void *field, const struct cli_option *option, const char *value)
{
	const struct passwd *user = getpwnam(value);

	return set_id(field, option, value, user ? &user->pw_uid : NULL);
}

int cli_set_group(void *field, const struct cli_option *option, const char *value)
{
	const struct group *group = getgrnam(value);

	return set_id(field, option, value, group ? &group->gr_gid : NULL);
}

int cli_set_size(void *field, const struct cli_option *option, const char *value)
{
	uint64_t bytes;

	if (dlfs_parse_size(option->name, value, &bytes))
		return dlfs_fail(EINVAL, "--%s", dlfs_error());
	if (bytes < option->least)
		return dlfs_fail(EINVAL, "--%s must be at least %s", option->name,
				 dlfs_format_size(option->least).text);
	if (option->size < sizeof(bytes) && bytes >> (8 * option->size))
		return dlfs_fail(EINVAL, "--%s: %s is too large", option->name, value);
	store(field, option->size, bytes);
	return 0;
}

int cli_set_choice(void *field, const struct cli_option *option, const char *value)
{
	for (size_t index = 0; option->words[index]; index++) {
		if (strcmp(value, option->words[index]) == 0) {
			store(field, option->size, index);
			return 0;
		}
	}
	dlfs_set_error("--%s: '%s' is not one of", option->name, value);
	for (size_t index = 0; option->words[index]; index++)
		dlfs_set_error("%s%s %s", dlfs_error(), index ? "," : "", option->words[index]);
	return -EINVAL;
}

static void print_option(const struct cli_option *option)
{
	int column = printf("  ");

	if (option->letter)
		column += printf("-%c%s", option->letter, option->name ? ", " : "");
	if (option->name)
		column += printf("--%s", option->name);
	if (option->argument)
		column += printf(" %s", option->argument);
	for (const char *line = option->help; *line; column = 0) {
		int length = (int)strcspn(line, "\n");

		printf("%*s %.*s\n", MAX(HELP_COLUMN - column, 1), "", length, line);
		line += length + (line[length] != 0);
	}
}

static _Noreturn void exit_after_printing(void)
{
	exit(exit_status(fflush(stdout) ? dlfs_fail(errno, "cannot write the output: %m") : 0));
}

static int print_help(void *target, const struct cli_option *option, const char *value)
{
	const struct cli_syntax *syntax = target;
	bool is_first = true;

	(void)value;
	fputs(syntax->usage, stdout);
	for (size_t group = 0; group < CLI_MAX_GROUPS; group++) {
		for (option = syntax->groups[group].options;
		     option && (option->set || option->help); option++) {
			if (is_first || !option->set)
				putchar('\n');
			is_first = false;
			if (!option->set)
				printf("%s:\n", option->help);
			else if (option->help)
				print_option(option);
		}
	}
	if (syntax->notes)
		printf("\n%s", syntax->notes);
	exit_after_printing();
}

static int print_version(void *target, const struct cli_option *option, const char *value)
{
	(void)target;
	(void)option;
	(void)value;
	printf("%s %s\n", program_invocation_short_name, dlfs_version());
	exit_after_printing();
}

static const struct cli_option standard_options[] = {
	{ "help", CLI_CALL(print_help), .letter = 'h' },
	{ "version", CLI_CALL(print_version), .letter = 'V' },
	{ 0 },
};

static void add_group(struct parser *parser, struct cli_group group, size_t *name_count)
{
	static const char *const colons[] = { "", ":", "::" };

	for (const struct cli_option *option = group.options;
	     option && (option->set || option->help); option++) {
		int takes = option->has_optional_value ? optional_argument : !!option->argument;

		if (parser->count == MAX_OPTIONS)
			abort();
		if (option->name)
			parser->names[(*name_count)++] =
				(struct option){ option->name, takes, NULL,
						 LONG_OPTION + (int)parser->count };
		if (option->letter)
			sprintf(strchr(parser->letters, 0), "%c%s", option->letter, colons[takes]);
		parser->options[parser->count] = option;
		parser->targets[parser->count++] = group.target;
	}
}

/* `code` is what getopt_long() returned, and `word` the argument that it last finished. */
static int take_option(const struct parser *parser, int code, const char *word)
{
	if (code == ':')
		return dlfs_fail(EINVAL, "%s needs a value", word);
	for (size_t index = 0; index < parser->count; index++) {
		const struct cli_option *option = parser->options[index];

		if (code == '?' && optopt == LONG_OPTION + (int)index)
			return dlfs_fail(EINVAL, "--%s takes no value", option->name);
		if (code != option->letter && code != LONG_OPTION + (int)index)
			continue;
		if (optarg && !*optarg && !option->may_be_empty)
			return dlfs_fail(EINVAL, "%s%s needs a value", option->name ? "--" : "-",
					 option->name ?: (char[]){ option->letter, 0 });
		return option->set((char *)parser->targets[index] + option->offset, option, optarg);
	}
	return optopt ? dlfs_fail(EINVAL, "unknown option -%c", optopt) :
			dlfs_fail(EINVAL, "unknown option %s", word);
}

int cli_try_parse(int argc, char **argv, const struct cli_syntax *syntax,
		  struct cli_arguments *arguments)
{
	struct parser parser = { .letters = ":" };
	size_t name_count = 0;
	int code, own = 1;

	while (own < argc && !(syntax->takes_command && strcmp(argv[own], "--") == 0))
		own++;
	for (size_t group = 0; group < CLI_MAX_GROUPS; group++)
		add_group(&parser, syntax->groups[group], &name_count);
	add_group(&parser, (struct cli_group){ standard_options, (void *)syntax }, &name_count);
	optind = 0; /* makes getopt_long() start afresh */
	while ((code = getopt_long(own, argv, parser.letters, parser.names, NULL)) != -1) {
		int error = take_option(&parser, code, argv[optind - 1]);

		if (error)
			return error;
	}
	*arguments = (struct cli_arguments){ argv + optind, own - optind,
					     own + 1 < argc ? argv + own + 1 : NULL };
	if (arguments->operand_count < syntax->least_operands)
		return dlfs_fail(EINVAL, "an argument is missing");
	if (arguments->operand_count > syntax->most_operands)
		return dlfs_fail(EINVAL, "unexpected argument '%s'%s",
				 arguments->operands[syntax->most_operands],
				 syntax->takes_command ? "; put -- before the command" : "");
	return 0;
}

struct cli_arguments cli_parse(int argc, char **argv, const struct cli_syntax *syntax)
{
	struct cli_arguments arguments;

	if (cli_try_parse(argc, argv, syntax, &arguments))
		cli_refuse(syntax, "%s", dlfs_error());
	return arguments;
}

void cli_refuse(const struct cli_syntax *syntax, const char *format, ...)
{
	char message[DLFS_MESSAGE_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(message, sizeof(message), format, values);
	va_end(values);
	dlfs_complain("%s", message);
	fprintf(stderr, "%.*s\n", (int)strcspn(syntax->usage, "\n"), syntax->usage);
	exit(syntax->usage_status ?: EXIT_USAGE);
}

int refuse_url(const char *path)
{
	const char *mark = strstr(path, "://");

	if (!mark || !access(path, F_OK))
		return 0;
	return dlfs_fail(
		EINVAL,
		"%.*s://...: this program takes files and devices, not URLs; work on a local copy",
		(int)(mark - path), path);
}

int exit_status(int error)
{
	if (error >= 0)
		return 0;
	dlfs_complain("%s", dlfs_error());
	return EXIT_FAILURE;
}
