// Reads the text in an image with PaddleOCR's models. README.md says where to get them.
#include "ocr.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { EXIT_USAGE = 2, DEFAULT_SIDE = 960, MIN_SIDE = 32, MAX_SIDE = 4096 };

static const char usage[] =
    "usage: kiln-ocr [OPTIONS] IMAGE DETECTOR RECOGNISER\n"
    "\n"
    "Prints the lines of text in a PNG or JPEG. DETECTOR and RECOGNISER are model directories.\n"
    "\n"
    "  --output FILE  the PNG to write, with the lines' boxes; for a/b.jpg it is ./b-boxes.png\n"
    "  --keys FILE    the characters, one on each line, in place of RECOGNISER/inference.yml's\n"
    "  --max-side N   the longest side that the detector sees; 960 by default\n"
    "  --explain      show both models' kernels on standard error\n";

struct request {
    const char *image_path, *detector, *recogniser, *output, *keys;
    int max_side;
    bool explain;
};

static _Noreturn void exit_with_usage(void) {
    fputs(usage, stderr);
    exit(EXIT_USAGE);
}

static int parse_side(const char *text) {
    char *end = NULL;
    long side = strtol(text, &end, 10);
    if (*end || side < MIN_SIDE || side > MAX_SIDE)
        errx(EXIT_USAGE, "--max-side is \"%s\", but must be an integer from %d to %d", text,
             MIN_SIDE, MAX_SIDE);
    return (int)side;
}

static struct request parse_arguments(int argc, char **argv) {
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},   {"keys", required_argument, NULL, 'k'},
        {"max-side", required_argument, NULL, 's'}, {"explain", no_argument, NULL, 'e'},
        {"help", no_argument, NULL, 'h'},           {0},
    };
    struct request request = {.max_side = DEFAULT_SIDE};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'o': request.output = optarg; break;
        case 'k': request.keys = optarg; break;
        case 's': request.max_side = parse_side(optarg); break;
        case 'e': request.explain = true; break;
        case 'h': fputs(usage, stdout); exit(EXIT_SUCCESS);
        default: exit_with_usage();
        }
    }
    if (argc - optind != 3)
        exit_with_usage();
    request.image_path = argv[optind];
    request.detector = argv[optind + 1];
    request.recogniser = argv[optind + 2];
    return request;
}

static char *make_default_output_path(const char *image) {
    const char *name = basename(image), *dot = strrchr(name, '.');
    return format_string("%.*s-boxes.png", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/// Prints each line, and draws its box.
static void read_lines(const struct request *request, struct image image) {
    kiln_context *detector = detector_load(request->detector);
    struct recogniser recogniser = recogniser_load(request->recogniser, request->keys);
    if (request->explain) {
        model_explain(detector, "The detector");
        model_explain(recogniser.model, "The recogniser");
    }

    struct boxes boxes = detect_lines(detector, image, request->max_side);
    kiln_context_destroy(detector);
    char **texts = recognise_lines(&recogniser, image, boxes);
    recogniser_destroy(recogniser);

    for (int i = 0; i < boxes.count; i++) {
        if (texts[i]) {
            puts(texts[i]);
            image_draw_box(image, &boxes.items[i]);
        }
        free(texts[i]);
    }
    free(texts);
    free(boxes.items);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot print the text: %s", strerror(errno));
}

int main(int argc, char **argv) {
    struct request request = parse_arguments(argc, argv);
    char *output = request.output ? format_string("%s", request.output)
                                  : make_default_output_path(request.image_path);
    if (is_same_file(output, request.image_path))
        fail("%s is the input image; give another --output", output);

    struct image image = image_read(request.image_path);
    read_lines(&request, image);
    image_write(image, output);
    free(image.pixels);
    free(output);
    return EXIT_SUCCESS;
}
