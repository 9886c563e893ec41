// The command line.
#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: kiln run     MODEL --input NAME=FILE.npy ... --output-dir DIR\n"
    "       kiln compile MODEL -o FILE [--target NAME ...]\n"
    "       kiln check   MODEL\n"
    "       kiln explain MODEL [--shape NAME=1,3,224,224 ...] [--dot | --dump STAGE]\n"
    "       kiln bench   MODEL [--shape NAME=1,3,224,224 ...] [--profile] [--trace FILE]\n"
    "       kiln cache   [--clear]\n"
    "\n"
    "  run      runs the model once and writes a .npy file for each output\n"
    "  compile  writes a bundle: the model and its machine code, to run with no compiler\n"
    "  check    lists its inputs, its outputs and everything unsupported\n"
    "  explain  shows each kernel's instructions, why fusion stopped, and memory\n"
    "  bench    times it for about two seconds\n"
    "  cache    shows the directory of compiled kernels, or with --clear empties it\n"
    "\n"
    "MODEL is a model file or a bundle, or the directory that holds it.\n"
    "\n"
    "  --json          print the results as one JSON object\n"
    "  --shape N=...   an input's shape; also gives its rank if the model declares none\n"
    "  --output-name N use the model's value N as an output instead; may be repeated\n"
    "  --signature S   the signature of a TensorFlow SavedModel\n"
    "  --threads N     use at most N threads\n"
    "  --seed N        the seed of random ops, which then give the same values each time\n"
    "  --precision P   f32 (the default), or the faster, less accurate bf16x3, bf16 or int8\n"
    "  --disable PASS  disable an optimisation; may be repeated\n"
    "  --target NAME   host (the default), all, or a target below; may be repeated\n"
    "  --no-pack       omit packed weights from the bundle, which is then smaller\n"
    "  --map           map the bundle MODEL, so that processes share its weights\n"
    "  --dump STAGE    program, a pass, loops or asm\n"
    "  --seconds S     how long to time it\n"
    "  --callers N     also time N threads that share the executable\n"
    "  --profile       each kernel's time, and its share of the machine's limit\n"
    "  --trace FILE    write a few runs as a trace, for Perfetto\n"
    "  --version, --help\n"
    "\n";

enum option_code {
    HELP = 1,
    VERSION,
    JSON,
    THREADS,
    SEED,
    PRECISION,
    DISABLE,
    INPUT,
    SHAPE,
    OUTPUT_DIR,
    DOT,
    DUMP,
    PROFILE,
    TRACE,
    SECONDS,
    CALLERS,
    CLEAR,
    OUTPUT,
    TARGET,
    MAP,
    NO_PACK,
    OUTPUT_NAME,
    SIGNATURE,
};

// In the order of the codes.
static const struct option options[] = {
    {"help", no_argument, NULL, HELP},
    {"version", no_argument, NULL, VERSION},
    {"json", no_argument, NULL, JSON},
    {"threads", required_argument, NULL, THREADS},
    {"seed", required_argument, NULL, SEED},
    {"precision", required_argument, NULL, PRECISION},
    {"disable", required_argument, NULL, DISABLE},
    {"input", required_argument, NULL, INPUT},
    {"shape", required_argument, NULL, SHAPE},
    {"output-dir", required_argument, NULL, OUTPUT_DIR},
    {"dot", no_argument, NULL, DOT},
    {"dump", required_argument, NULL, DUMP},
    {"profile", no_argument, NULL, PROFILE},
    {"trace", required_argument, NULL, TRACE},
    {"seconds", required_argument, NULL, SECONDS},
    {"callers", required_argument, NULL, CALLERS},
    {"clear", no_argument, NULL, CLEAR},
    {"output", required_argument, NULL, OUTPUT},
    {"target", required_argument, NULL, TARGET},
    {"map", no_argument, NULL, MAP},
    {"no-pack", no_argument, NULL, NO_PACK},
    {"output-name", required_argument, NULL, OUTPUT_NAME},
    {"signature", required_argument, NULL, SIGNATURE},
    {0},
};

enum {
    LOAD_OPTIONS = 1 << JSON | 1 << OUTPUT_NAME | 1 << SIGNATURE,
    COMPILE_OPTIONS = LOAD_OPTIONS | 1 << THREADS | 1 << PRECISION | 1 << DISABLE,
    BIND_OPTIONS = COMPILE_OPTIONS | 1 << INPUT | 1 << MAP
};

static const struct command {
    const char *name;
    int (*run)(const struct arguments *);
    unsigned options;
    bool takes_no_model;
} commands[] = {
    {"run", command_run, BIND_OPTIONS | 1 << OUTPUT_DIR | 1 << SEED},
    {"compile", command_compile,
     COMPILE_OPTIONS | 1 << SHAPE | 1 << OUTPUT | 1 << TARGET | 1 << NO_PACK},
    {"check", command_check, LOAD_OPTIONS | 1 << SHAPE},
    {"explain", command_explain, BIND_OPTIONS | 1 << SHAPE | 1 << DOT | 1 << DUMP},
    {"bench", command_bench,
     BIND_OPTIONS | 1 << SHAPE | 1 << PROFILE | 1 << TRACE | 1 << SECONDS | 1 << CALLERS |
         1 << SEED},
    {"cache", command_cache, 1 << JSON | 1 << CLEAR, true},
    {0},
};

/// Returns get_name(first), get_name(first + 1), ... up to the first NULL, each after a space.
static const char *join_names(const char *(*get_name)(int), int first) {
    const char *names = "";
    for (int i = first; get_name(i); i++)
        names = format_permanent("%s %s", names, get_name(i));
    return names;
}

static void require_one_of(const char *option, const char *value, const char *names) {
    if (strchr(value, ' ') ||
        !strstr(format_permanent("%s ", names), format_permanent(" %s ", value)))
        exit_with_error(EXIT_USAGE, "--%s is \"%s\", but must be one of:%s", option,
                        make_printable(value), names);
}

static void add_assignment(struct assignments *list, char *text) {
    bool is_file = access(text, F_OK) == 0; // A file name may contain an equals sign.
    char *equals = is_file ? NULL : strchr(text, '=');
    if (equals)
        *equals = '\0';
    list->items[list->count++] =
        equals ? (struct assignment){text, equals + 1} : (struct assignment){NULL, text};
}

static double parse_number(const char *option, const char *text, double min, double max,
                           bool is_integer) {
    char *end = NULL;
    double value = is_integer ? (double)strtol(text, &end, 10) : strtod(text, &end);
    if (end == text || *end || !(value >= min && value <= max))
        exit_with_error(EXIT_USAGE, "--%s is \"%s\", but must be %s from %g to %g", option,
                        make_printable(text), is_integer ? "an integer" : "a number", min, max);
    return value;
}

static uint64_t parse_seed(const char *text) {
    errno = 0;
    uint64_t seed = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || errno)
        exit_with_error(EXIT_USAGE, "--seed is \"%s\", but must be an integer from 0 to 2^64 - 1",
                        make_printable(text));
    return seed;
}

/// Appends the comma-separated `names` to the comma-separated `*list`. Each must be in
/// `valid_names`.
static void add_names(const char **list, const char *option, char *names, const char *valid_names) {
    for (const char *name = strsep(&names, ","); name; name = strsep(&names, ",")) {
        require_one_of(option, name, valid_names);
        *list = *list ? format_permanent("%s,%s", *list, name) : name;
    }
}

static const char *get_precision_name(int precision) {
    return kiln_precision_name(precision);
}

static kiln_precision parse_precision(const char *name) {
    kiln_precision precision = KILN_PRECISION_F32;
    require_one_of("precision", name, join_names(get_precision_name, precision));
    while (strcmp(name, kiln_precision_name(precision)) != 0)
        precision++;
    return precision;
}

static void apply_option(struct arguments *arguments, enum option_code code, char *value) {
    switch (code) {
    case HELP:
        printf("%sPasses:%s\nTargets:%s\n", usage, join_names(kiln_pass_name, 1),
               join_names(kiln_target_name, 0));
        exit(EXIT_DONE);
    case VERSION: printf("kiln %s\n", kiln_version()); exit(EXIT_DONE);
    case JSON: arguments->json = true; break;
    case THREADS:
        arguments->options.threads = (int)parse_number("threads", value, 1, 1024, true);
        break;
    case SEED:
        arguments->seed = parse_seed(value);
        arguments->has_seed = true;
        break;
    case PRECISION: arguments->options.precision = parse_precision(value); break;
    case DISABLE:
        add_names(&arguments->options.disable, "disable", value, join_names(kiln_pass_name, 1));
        break;
    case TARGET:
        add_names(&arguments->targets, "target", value,
                  format_permanent(" host all%s", join_names(kiln_target_name, 0)));
        break;
    case OUTPUT: arguments->output = value; break;
    case INPUT: add_assignment(&arguments->inputs, value); break;
    case SHAPE: add_assignment(&arguments->shapes, value); break;
    case OUTPUT_DIR: arguments->output_dir = value; break;
    case OUTPUT_NAME: arguments->output_names[arguments->output_name_count++] = value; break;
    case SIGNATURE: arguments->signature = value; break;
    case DOT: arguments->dot = true; break;
    case DUMP:
        require_one_of("dump", value,
                       format_permanent(" program%s loops asm", join_names(kiln_pass_name, 0)));
        arguments->dump = value;
        break;
    case PROFILE: arguments->profile = true; break;
    case CALLERS:
        arguments->client_thread_count = (int)parse_number("callers", value, 1, 1024, true);
        break;
    case MAP: arguments->maps_bundle = true; break;
    case NO_PACK: arguments->omits_packed_weights = true; break;
    case CLEAR: arguments->clear = true; break;
    case TRACE: arguments->trace = value; break;
    case SECONDS: arguments->seconds = parse_number("seconds", value, 0, 3600, false); break;
    }
}

/// Returns a bit mask of the option codes that were given.
static unsigned read_options(int argc, char **argv, struct arguments *arguments) {
    unsigned given_options = 0;
    arguments->inputs.items = allocate_permanent(argc * sizeof(struct assignment));
    arguments->shapes.items = allocate_permanent(argc * sizeof(struct assignment));
    arguments->output_names = allocate_permanent(argc * sizeof(const char *));
    for (int code = 0; (code = getopt_long(argc, argv, ":ho:", options, NULL)) != -1;) {
        if (code == '?' || code == ':')
            exit_with_error(EXIT_USAGE, code == ':' ? "%s needs a value" : "there is no option %s",
                            make_printable(code == '?' && optopt > ' '
                                               ? format_permanent("-%c", optopt)
                                               : argv[optind - 1]));
        code = code == 'h' ? HELP : code == 'o' ? OUTPUT : code;
        apply_option(arguments, code, optarg);
        given_options |= 1U << code;
    }
    return given_options;
}

static void show_progress(void *state, int done, int total) {
    (void)state;
    fputs("\r\033[K", stderr);
    if (done < total)
        fprintf(stderr, "compiling kernel %d of %d", done + 1, total);
}

int main(int argc, char **argv) {
    struct arguments arguments = {.seconds = 2};
    arguments.options.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    unsigned given_options = read_options(argc, argv, &arguments);
    if (optind == argc)
        exit_with_error(EXIT_USAGE, "give a command: run, compile, check, explain, bench or cache");
    const struct command *command = commands;
    while (command->name && strcmp(command->name, argv[optind]) != 0)
        command++;
    if (!command->name)
        exit_with_error(EXIT_USAGE, "there is no command \"%s\"", make_printable(argv[optind]));
    if (argc - optind != (command->takes_no_model ? 1 : 2))
        exit_with_error(EXIT_USAGE, "%s takes %s", command->name,
                        command->takes_no_model ? "only options, such as --clear" : "one MODEL");
    if (given_options & ~command->options)
        exit_with_error(EXIT_USAGE, "%s does not take --%s", command->name,
                        options[__builtin_ctz(given_options & ~command->options) - 1].name);
    arguments.model = argv[optind + 1];

    int status = command->run(&arguments);
    if (fflush(stdout) != 0 || ferror(stdout))
        exit_with_error(EXIT_FAILED, "cannot write the results: %s", strerror(errno));
    return status;
}
