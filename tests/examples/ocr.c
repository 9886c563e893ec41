// kiln-ocr, with toy models that read colours: a line is a black bar, and a letter a stripe in it.
#include "tests/support/system.h"

#include <math.h>
#include <stb_image.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OCR(...) SPAWN(get_build_path("examples/ocr/kiln-ocr"), __VA_ARGS__)
#define READ(...) OCR(__VA_ARGS__, detector, recogniser)

/// Red, green, blue and alpha, from the lowest byte up.
static const uint32_t white = 0xffffffff, black = 0xff000000, transparent = 0, magenta = 0xffff00ff;
static const uint32_t letter_colours[] = {
    ['R'] = 0xff0000ff, ['G'] = 0xff00ff00, ['B'] = 0xffff0000,
    [' '] = 0xff00ffff, ['-'] = 0xff000000,
};

enum { LETTER_WIDTH = 16, LINE_HEIGHT = 16, CLASS_COUNT = 5 };

static const char *detector, *recogniser;

// ---- The toy models

static kiln_var add_image_input(kiln_program *p, kiln_dim height) {
    return kiln_input(p, "x", KILN_F32,
                      KILN_SHAPE(kiln_symbol(p, "n"), 3, height, kiln_symbol(p, "w")));
}

static const char *save_model(kiln_program *p, kiln_var result) {
    const char *directory = create_test_directory();
    kiln_output(p, "y", result);
    cr_assert_eq(kiln_save(p, test_format("%s/inference.json", directory)), KILN_OK, "%s",
                 kiln_last_error());
    return directory;
}

/// Text is all that is far from white, whose normalised channels add up to 7.3.
static const char *save_toy_detector(void) {
    kiln_program *p = create_test_program();
    kiln_var filter = kiln_fill_constant(p, KILN_F32, KILN_SHAPE(1, 3, 1, 1), 1, NULL);
    kiln_var brightness = kiln_conv2d(p, add_image_input(p, kiln_symbol(p, "h")), filter, NULL);
    return save_model(p, kiln_sigmoid(p, kiln_scale(p, brightness, -2, 10, true)));
}

/// A step is the hue of four pixels of the middle row. Every grey is the blank.
static const char *save_toy_recogniser(void) {
    static const float hues[CLASS_COUNT][3] = {
        {0, 0, 0}, {-5, -5, 10}, {-5, 10, -5}, {10, -5, -5}, {-10, 5, 5}};
    static const float bias[CLASS_COUNT] = {8};
    float filter[3][3][48][4] = {0};
    for (int c = 0; c < 3; c++)
        for (int x = 0; x < 4; x++)
            filter[c][c][24][x] = 0.25f;

    kiln_program *p = create_test_program();
    kiln_var colours = kiln_conv2d(p, add_image_input(p, 48),
                                   kiln_constant(p, KILN_F32, KILN_SHAPE(3, 3, 48, 4), filter),
                                   &(kiln_conv_options){.stride = KILN_DIMS(48, 4)});
    kiln_var steps = kiln_transpose(p, kiln_squeeze(p, colours, KILN_DIMS(2)), KILN_DIMS(0, 2, 1));
    kiln_var scores = kiln_matmul(
        p, steps, kiln_constant(p, KILN_F32, KILN_SHAPE(CLASS_COUNT, 3), hues), false, true, 1);
    scores = kiln_add(p, scores, kiln_constant(p, KILN_F32, KILN_SHAPE(CLASS_COUNT), bias));
    return save_model(p, kiln_softmax(p, scores, -1));
}

static const char *write_text_file(const char *path, const char *text) {
    write_file(path, text, strlen(text));
    return path;
}

static void write_config(const char *text) {
    write_text_file(test_format("%s/inference.yml", recogniser), text);
}

static void set_up(void) {
    cr_assert_eq(chdir(create_test_directory()), 0);
    detector = save_toy_detector();
    recogniser = save_toy_recogniser();
    write_config(
        "Global:\n  model_name: toy\n"
        "PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n  - R\n  - 'G'\n  - B\n");
}

TestSuite(ocr, .init = set_up);

// ---- Images

struct page {
    int width, height;
    uint32_t *pixels;
};

static struct page create_page(int width, int height, uint32_t colour) {
    struct page page = {width, height, test_allocate(sizeof colour * width * height)};
    for (int i = 0; i < width * height; i++)
        page.pixels[i] = colour;
    return page;
}

/// Draws a line, rotated clockwise about its top left corner. A '-' is a letter's width of black.
static void draw_line(struct page page, int left, int top, double degrees, const char *text) {
    double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
    int length = LETTER_WIDTH * (int)strlen(text);
    for (int y = 0; y < page.height; y++) {
        for (int x = 0; x < page.width; x++) {
            double dx = x + 0.5 - left, dy = y + 0.5 - top;
            int line_x = (int)floor(dx * cosine + dy * sine),
                line_y = (int)floor(dy * cosine - dx * sine);
            if (line_x < 0 || line_x >= length || line_y < 0 || line_y >= LINE_HEIGHT)
                continue;
            bool in_gap = line_x % LETTER_WIDTH < LETTER_WIDTH / 4 ||
                          line_x % LETTER_WIDTH >= LETTER_WIDTH * 3 / 4;
            page.pixels[y * page.width + x] =
                in_gap ? black : letter_colours[(int)text[line_x / LETTER_WIDTH]];
        }
    }
}

static struct page create_one_line_page(uint32_t background) {
    struct page page = create_page(192, 96, background);
    draw_line(page, 40, 40, 0, "RGB BB");
    return page;
}

static const char *write_png(struct page page) {
    cr_assert(stbi_write_png("page.png", page.width, page.height, 4, page.pixels, 0));
    return "page.png";
}

static struct page read_page(const char *path) {
    int width = 0, height = 0, channels = 0;
    uint8_t *pixels = stbi_load(path, &width, &height, &channels, 4);
    cr_assert(pixels, "cannot read %s", path);
    struct page page = create_page(width, height, transparent);
    memcpy(page.pixels, pixels, sizeof *page.pixels * width * height);
    stbi_image_free(pixels);
    return page;
}

static bool is_marked(struct page page, int x, int y) {
    return page.pixels[y * page.width + x] == magenta;
}

static void expect_text(struct process_result result, const char *text) {
    cr_expect_eq(result.status, 0, "%s", result.errors);
    cr_expect_str_eq(result.output, text, "read:\n%snot:\n%s", result.output, text);
}

static void expect_error(struct process_result result, int status, const char *expected_text) {
    cr_expect_eq(result.status, status, "%s", result.errors);
    cr_expect(strstr(result.errors, expected_text), "\"%s\" is not in: %s", expected_text,
              result.errors);
}

// ---- Tests

Test(ocr, reads_level_slanted_and_tall_lines_in_order) {
    struct page page = create_page(500, 470, white);
    draw_line(page, 300, 20, 0, "GG"); // A little higher than the line to its left.
    draw_line(page, 20, 24, 0, "RGB BGR");
    draw_line(page, 20, 80, 6, "RRGGBB RGB BBGGRR GRB");
    draw_line(page, 20, 190, -4, "BRG GRB RBG");
    draw_line(page, 60, 240, 90, "RGGB");
    draw_line(page, 20, 340, 0, "---"); // Found, but it holds no text.
    draw_line(page, 452, 454, 0, "BGG");
    expect_text(READ(write_png(page)),
                "RGB BGR\nGG\nRRGGBB RGB BBGGRR GRB\nBRG GRB RBG\nRGGB\nBGG\n");
}

Test(ocr, keeps_the_order_across_batches) {
    struct page page = create_page(320, 640, white);
    const char *expected = "";
    for (int i = 0; i < 15; i++) {
        const char *line = test_format("%.*s", 2 + i * 7 % 15, "RGBBRGGRBRRGBGBR");
        draw_line(page, 20, 20 + 40 * i, 0, line);
        expected = test_format("%s%s\n", expected, line);
    }
    expect_text(READ(write_png(page)), expected);
}

Test(ocr, draws_a_box_and_changes_nothing_else) {
    struct page page = create_one_line_page(white);
    expect_text(READ(write_png(page)), "RGB BB\n");
    // The pixels' centres span 95 x 15, so the margin is 13. The outline is two pixels thick.
    struct page drawn = read_page("page-boxes.png"), original = read_page("page.png");
    cr_assert(drawn.width == page.width && drawn.height == page.height);
    for (int i = 0; i < page.width * page.height; i++) {
        int x = i % page.width, y = i / page.width;
        bool outer = x >= 27 && x < 149 && y >= 27 && y < 69;
        bool inner = x >= 29 && x < 147 && y >= 29 && y < 67;
        cr_assert(drawn.pixels[i] == (outer && !inner ? magenta : page.pixels[i]), "%d, %d", x, y);
        cr_assert(original.pixels[i] == page.pixels[i]);
    }
}

Test(ocr, a_box_follows_a_slanted_line_of_a_downscaled_image) {
    struct page page = create_page(384, 192, white);
    draw_line(page, 40, 40, 14, "RGBRGBRGBRGBRGBRGB");
    expect_text(READ(write_png(page), "--max-side", "192", "--output", "out.png"),
                "RGBRGBRGBRGBRGBRGB\n");
    struct page drawn = read_page("out.png");
    for (int x = 60; x < 300; x += 40) {
        int top = 0;
        while (top < drawn.height && !is_marked(drawn, x, top))
            top++;
        cr_expect_float_eq(top, 25 + (x - 40) / 4.0, 3, "at %d, the top is %d", x, top);
    }
}

Test(ocr, accepts_every_image_format_and_size) {
    struct page page = create_one_line_page(white);
    cr_assert(stbi_write_jpg("page.jpg", page.width, page.height, 4, page.pixels, 95));
    expect_text(READ("page.jpg"), "RGB BB\n");
    expect_text(READ(write_png(create_one_line_page(transparent))), "RGB BB\n");
    cr_assert(stbi_write_png("grey.png", 2, 1, 1, (uint8_t[]){0, 255}, 0));
    expect_text(READ("grey.png"), "");
    cr_expect_eq(read_page("grey-boxes.png").pixels[1], white);
    expect_text(READ(write_png(create_page(1, 1, white))), "");
    expect_text(READ(write_png(create_page(20000, 1, black))), "");
    expect_text(READ(write_png(create_page(300, 200, white))), "");
}

Test(ocr, reads_the_characters_from_either_file) {
    const char *image = write_png(create_one_line_page(white));
    expect_text(READ(image, "--keys", write_text_file("keys", "r\ng\nb\n")), "rgb bb\n");
    expect_text(READ(image, "--keys", write_text_file("keys", "\xef\xbb\xbf红\r\n绿\r\n蓝")),
                "红绿蓝 蓝蓝\n");
    write_config("PostProcess:\n  character_dict:\n  - \u3000\n  - ''''\n  - 🕐\n");
    expect_text(READ(image), "\u3000'🕐 🕐🕐\n");
}

Test(ocr, rejects_an_invalid_character_list) {
    const char *image = write_png(create_one_line_page(white));
    expect_error(READ(image, "--keys", write_text_file("keys", "r\ng\n")), 1,
                 "keys lists 2 characters, but the recogniser needs 3");
    expect_error(READ(image, "--keys", "absent"), 1, "cannot open absent");
    write_config("PostProcess: {character_dict: [a, b, c, d]}");
    expect_error(READ(image), 1, "lists 4 characters");
    write_config("PostProcess: {character_dict: [a, [b], c]}");
    expect_error(READ(image), 1, "entry 2 of character_dict is not text");
    write_config("PostProcess:\n  - ]");
    expect_error(READ(image), 1, "inference.yml:2: ");
    write_config("");
    expect_error(READ(image), 1, "has no list PostProcess.character_dict");
    cr_assert_eq(unlink(test_format("%s/inference.yml", recogniser)), 0);
    expect_error(READ(image), 1, "give the characters with --keys");
}

Test(ocr, reports_file_errors) {
    const char *image = write_png(create_one_line_page(white));
    expect_error(READ("absent.png"), 1, "cannot open absent.png");
    expect_error(READ(write_text_file("text.png", "words")), 1,
                 "cannot read text.png as a PNG or JPEG");
    expect_error(OCR(image, "absent", recogniser), 1, "absent");
    expect_error(OCR(image, recogniser, detector), 1, "is not a detector");
    expect_error(OCR(image, detector, detector), 1, "is not a recogniser");
    expect_error(READ(image, "--output", "./page.png"), 1, "is the input image");
    expect_error(READ(image, "--output", "absent/out.png"), 1, "cannot write absent/out.png");

    struct file_contents file = read_file(image);
    write_file("cut.png", file.data, file.size / 2);
    expect_error(READ("cut.png"), 1, "cannot read cut.png");
    file.data[18] = file.data[22] = 0x30; // In the header's width and height.
    write_file("huge.png", file.data, file.size);
    expect_error(READ("huge.png"), 1, "12480 x 12384, which is over 100 megapixels");
}

Test(ocr, wrong_usage_exits_with_2) {
    expect_error(OCR("page.png", detector), 2, "usage: kiln-ocr");
    expect_error(READ("page.png", "--colour"), 2, "usage: kiln-ocr");
    expect_error(READ("page.png", "--max-side", "1e3"), 2, "from 32 to 4096");
    cr_expect(strstr(OCR("--help").output, "usage: kiln-ocr"));
}
