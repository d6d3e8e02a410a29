/* Parsing a command's arguments, and printing its help. */
#include "cli/options.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"

static void print_help(const sm_usage *usage)
{
    enum { HELP_COLUMN = 24 };
    if (!sm_console_is_first_process())
        return;
    printf("Usage: shardmill %s %s [OPTION]...\n\n%s\n\nOptions:\n", usage->command, usage->operand,
           usage->about);
    for (int i = 0; i < usage->option_count; i++) {
        const sm_option *option = &usage->options[i];
        int used = printf("  %s %s", option->name, option->flag ? "" : option->value);
        printf("%*s%s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 1, "", option->help);
    }
    printf("%-*s%s\n", HELP_COLUMN, "  -h, --help", "print this help");
}

static bool asks_for_help(int argc, char **argv)
{
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
            return true;
    return false;
}

/* The option that a word names, with or without "=VALUE", or -1. */
static int find_option(const sm_usage *usage, const char *word)
{
    size_t length = strcspn(word, "=");
    for (int i = 0; i < usage->option_count; i++)
        if (strlen(usage->options[i].name) == length &&
            !memcmp(usage->options[i].name, word, length))
            return i;
    return -1;
}

static sm_status store_count(const sm_option *option, const char *value, sm_error *err)
{
    char *end;
    long long number = strtoll(value, &end, 10);
    if (*end || number < 1 || number > option->most)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "%s takes a whole number from 1 to %d, not '%s'", option->name, option->most,
                       value);
    *option->count = (int)number;
    return SM_OK;
}

static sm_status store_real(const sm_option *option, const char *value, sm_error *err)
{
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end || !isfinite(number) || number < 0)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "%s takes a number that is 0 or more, not '%s'", option->name, value);
    *option->real = number;
    return SM_OK;
}

/* kB and MB count in thousands. KiB and MiB, and K and M alone, count in 1024s. */
static sm_status store_bytes(const sm_option *option, const char *value, sm_error *err)
{
    static const char prefixes[] = "KMGTP";
    char *unit;
    double number = strtod(value, &unit);
    bool valid = unit != value && isfinite(number) && number >= 0;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    unit += prefix != NULL;
    bool decimal = !strcmp(unit, "B");
    if (!valid || !(decimal || !*unit || (prefix && !strcmp(unit, "iB"))))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "%s takes a size like 4096, 500MB or 16GiB, not '%s'", option->name, value);
    *option->bytes =
        number * pow(decimal ? 1000 : 1024, prefix ? (double)(prefix - prefixes + 1) : 0);
    return SM_OK;
}

static sm_status store(sm_arena *arena, const sm_option *option, const char *value, sm_error *err)
{
    if (option->count)
        return store_count(option, value, err);
    if (option->bytes)
        return store_bytes(option, value, err);
    if (option->real)
        return store_real(option, value, err);
    if (!option->text && !*value)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s takes %s, not an empty word",
                       option->name, strcmp(option->value, "FILE") ? option->value : "a file name");
    if (option->list)
        SM_PUSH(arena, *option->list, value);
    else
        *(option->text ? option->text : option->path) = value;
    return SM_OK;
}

/* Reads the option at argv[*at], and leaves *at on its last word. */
static sm_status read_option(sm_arena *arena, const sm_usage *usage, int argc, char **argv, int *at,
                             bool *seen, sm_error *err)
{
    const char *word = argv[*at];
    int index = find_option(usage, word);
    if (index < 0)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "%s has no option %.*s; see 'shardmill %s --help'", usage->command,
                       (int)strcspn(word, "="), word, usage->command);
    const sm_option *option = &usage->options[index];
    if (seen[index] && !option->list)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s is given twice", option->name);
    seen[index] = true;

    const char *equals = strchr(word, '=');
    if (option->flag) {
        *option->flag = true;
        return equals ? sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s takes no value", option->name)
                      : SM_OK;
    }
    if (equals)
        return store(arena, option, equals + 1, err);
    /* "--outputs --stats" is a forgotten value, not a file named --stats. */
    if (*at + 1 == argc || !strncmp(argv[*at + 1], "--", 2))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s needs a value: %s %s", option->name,
                       option->name, option->value);
    return store(arena, option, argv[++*at], err);
}

sm_status sm_options_parse(sm_arena *arena, const sm_usage *usage, int argc, char **argv,
                           const char **operand, sm_error *err)
{
    *operand = NULL;
    if (asks_for_help(argc, argv)) {
        print_help(usage);
        return SM_OK;
    }
    bool *seen = SM_NEW(arena, bool, usage->option_count);
    bool options_ended = false;
    for (int at = 0; at < argc; at++) {
        const char *word = argv[at];
        if (!options_ended && !strcmp(word, "--"))
            options_ended = true;
        else if (!options_ended && word[0] == '-' && word[1])
            SM_TRY(read_option(arena, usage, argc, argv, &at, seen, err));
        else if (*operand && usage->second_operand && !*usage->second_operand)
            *usage->second_operand = word;
        else if (*operand && usage->second_operand)
            return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s takes %s, but also got '%s'",
                           usage->command, usage->operand, word);
        else if (*operand)
            return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s takes one %s, but got '%s' and '%s'",
                           usage->command, usage->operand, *operand, word);
        else
            *operand = word;
    }
    if (usage->second_operand && !*usage->second_operand)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s needs %s", usage->command,
                       usage->operand);
    if (!*operand)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s needs a %s; see 'shardmill %s --help'",
                       usage->command, usage->operand, usage->command);
    return SM_OK;
}
