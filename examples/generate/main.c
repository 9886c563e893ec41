// Generates token ids greedily from a language model's ONNX file. README.md says where to get one.
#include "decoder.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, DEFAULT_COUNT = 32, NO_TOKEN = -1 };

static const char usage[] = "usage: kiln-generate [OPTIONS] MODEL ID...\n"
                            "\n"
                            "Prints the token ids that most probably follow the given ones.\n"
                            "\n"
                            "  --count N  the maximum number of ids to generate; 32 by default\n"
                            "  --stop ID  stop after this id\n";

struct request {
    const char *model_path;
    int64_t *prompt, prompt_length, count, stop_token;
};

static _Noreturn void exit_with_usage(void) {
    fputs(usage, stderr);
    exit(EXIT_USAGE);
}

static int64_t parse_integer(const char *name, const char *text, int minimum) {
    char *end = NULL;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < minimum || value > INT32_MAX)
        errx(EXIT_USAGE, "%s is \"%s\", but must be an integer from %d to %d", name, text, minimum,
             INT32_MAX);
    return value;
}

static struct request parse_arguments(int argc, char **argv) {
    static const struct option options[] = {
        {"count", required_argument, NULL, 'c'},
        {"stop", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.count = DEFAULT_COUNT, .stop_token = NO_TOKEN};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'c': request.count = parse_integer("--count", optarg, 1); break;
        case 's': request.stop_token = parse_integer("--stop", optarg, 0); break;
        case 'h': fputs(usage, stdout); exit(EXIT_SUCCESS);
        default: exit_with_usage();
        }
    }
    if (argc - optind < 2)
        exit_with_usage();
    request.model_path = argv[optind++];
    request.prompt_length = argc - optind;
    request.prompt = calloc(request.prompt_length, sizeof *request.prompt);
    if (!request.prompt)
        err(EXIT_FAILURE, "cannot allocate the prompt");
    for (int i = 0; i < request.prompt_length; i++)
        request.prompt[i] = parse_integer("ID", argv[optind + i], 0);
    return request;
}

static void print_token(int64_t token) {
    if (printf("%" PRId64 "\n", token) < 0 || fflush(stdout) != 0)
        err(EXIT_FAILURE, "cannot print a token id");
}

int main(int argc, char **argv) {
    struct request request = parse_arguments(argc, argv);
    struct decoder *decoder =
        decoder_create(request.model_path, request.prompt_length + request.count);
    int64_t token = decoder_predict_token(decoder, request.prompt, request.prompt_length);
    print_token(token);
    for (int64_t i = 1; i < request.count && token != request.stop_token; i++) {
        token = decoder_predict_token(decoder, &token, 1);
        print_token(token);
    }
    decoder_destroy(decoder);
    free(request.prompt);
    return EXIT_SUCCESS;
}
