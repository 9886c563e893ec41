// Converts the detector's map to boxes: connected regions, the minimum-area rectangle of each, and
// reading order.
#include "ocr.h"

#include <math.h>
#include <stdlib.h>

// PaddleOCR's defaults.
static const double pixel_threshold = 0.3, region_threshold = 0.6;
enum { MIN_SIDE = 3, MIN_PIXELS = MIN_SIDE * MIN_SIDE };

/// The usual 1.5 crops Latin text so tightly that the recogniser drops its spaces.
static const double unclip_ratio = 2;

double get_distance(struct point a, struct point b) {
    return hypot(b.x - a.x, b.y - a.y);
}

struct point interpolate_points(struct point a, struct point b, double fraction) {
    return (struct point){a.x + fraction * (b.x - a.x), a.y + fraction * (b.y - a.y)};
}

double box_get_width(const struct box *box) {
    return get_distance(box->corners[TOP_LEFT], box->corners[TOP_RIGHT]);
}

double box_get_height(const struct box *box) {
    return get_distance(box->corners[TOP_LEFT], box->corners[BOTTOM_LEFT]);
}

// ---- Regions

struct region_search {
    const float *map;
    int width, height;
    bool *visited;
    int *region; ///< The latest region's pixels, as indices into the map.
    int pixel_count;
};

static void visit_if_text(struct region_search *s, int x, int y) {
    int index = y * s->width + x;
    bool inside = x >= 0 && x < s->width && y >= 0 && y < s->height;
    if (inside && !s->visited[index] && s->map[index] > pixel_threshold) {
        s->visited[index] = true;
        s->region[s->pixel_count++] = index;
    }
}

/// Visits the region of pixel `start`, unless it was visited. Returns whether it is likely text.
static bool flood_fill_region(struct region_search *s, int start) {
    double sum = 0;
    s->pixel_count = 0;
    visit_if_text(s, start % s->width, start / s->width);
    for (int i = 0; i < s->pixel_count; i++) {
        int index = s->region[i];
        sum += s->map[index];
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++)
                visit_if_text(s, index % s->width + dx, index / s->width + dy);
    }
    return s->pixel_count >= MIN_PIXELS && sum >= region_threshold * s->pixel_count;
}

// ---- Rectangles

static int compare_ints(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static bool turns_clockwise(struct point a, struct point b, struct point c) {
    return (b.x - a.x) * (c.y - a.y) > (b.y - a.y) * (c.x - a.x);
}

/// Adds a pixel's centre to a convex chain, less the points that it hides. Returns the new length.
static int extend_chain(struct point *chain, int length, int index, int width) {
    div_t pixel = div(index, width);
    struct point next = {pixel.rem + 0.5, pixel.quot + 0.5};
    while (length >= 2 && !turns_clockwise(chain[length - 2], chain[length - 1], next))
        length--;
    chain[length] = next;
    return length + 1;
}

/// Andrew's algorithm: down one side of the region, and up the other to where it began. Returns the
/// number of edges.
static int compute_convex_hull(struct region_search *s, struct point *hull) {
    qsort(s->region, s->pixel_count, sizeof *s->region, compare_ints);
    int first_length = 0, second_length = 0;
    for (int i = 0; i < s->pixel_count; i++)
        first_length = extend_chain(hull, first_length, s->region[i], s->width);
    for (int i = s->pixel_count - 1; i >= 0; i--)
        second_length =
            extend_chain(hull + first_length - 1, second_length, s->region[i], s->width);
    return first_length + second_length - 2;
}

/// The bounds are along axes that are rotated by `angle`.
struct rectangle {
    double angle, left, top, right, bottom;
};

static struct point rotate_point(struct point p, double angle) {
    return (struct point){p.x * cos(angle) - p.y * sin(angle), p.x * sin(angle) + p.y * cos(angle)};
}

static double get_area(struct rectangle r) {
    return (r.right - r.left) * (r.bottom - r.top);
}

static struct rectangle get_bounding_rectangle(const struct point *points, int count,
                                               double angle) {
    struct rectangle r = {angle, INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int i = 0; i < count; i++) {
        struct point p = rotate_point(points[i], -angle);
        r = (struct rectangle){angle, fmin(r.left, p.x), fmin(r.top, p.y), fmax(r.right, p.x),
                               fmax(r.bottom, p.y)};
    }
    return r;
}

/// The minimum-area rectangle of a region has a side along an edge of its hull. Of the four angles
/// that describe it, this returns the one nearest to horizontal.
static struct rectangle find_min_area_rectangle(struct region_search *s) {
    struct point *hull = allocate(2 * (size_t)s->pixel_count, sizeof *hull);
    int edge_count = compute_convex_hull(s, hull);
    struct rectangle best = get_bounding_rectangle(hull, edge_count, 0);
    for (int i = 0; i < edge_count; i++) {
        double angle = atan2(hull[i + 1].y - hull[i].y, hull[i + 1].x - hull[i].x);
        struct rectangle r = get_bounding_rectangle(hull, edge_count, remainder(angle, M_PI_2));
        if (get_area(r) < get_area(best))
            best = r;
    }
    free(hull);
    return best;
}

/// The detector marks only the core of a line, so its box is wider on every side.
static struct box unclip(struct rectangle r) {
    double perimeter = 2 * (r.right - r.left + r.bottom - r.top);
    double margin = unclip_ratio * get_area(r) / perimeter;
    struct box box = {{{r.left - margin, r.top - margin},
                       {r.right + margin, r.top - margin},
                       {r.right + margin, r.bottom + margin},
                       {r.left - margin, r.bottom + margin}}};
    for (int c = 0; c < CORNER_COUNT; c++)
        box.corners[c] = rotate_point(box.corners[c], r.angle);
    return box;
}

struct boxes find_boxes(const float *map, int width, int height) {
    int pixel_count = width * height;
    struct region_search s = {map, width, height, allocate(pixel_count, sizeof *s.visited),
                              allocate(pixel_count, sizeof *s.region)};
    struct boxes boxes = {allocate(pixel_count / MIN_PIXELS, sizeof *boxes.items)};
    for (int start = 0; start < pixel_count; start++) {
        if (!flood_fill_region(&s, start))
            continue;
        struct rectangle r = find_min_area_rectangle(&s);
        if (fmin(r.right - r.left, r.bottom - r.top) >= MIN_SIDE)
            boxes.items[boxes.count++] = unclip(r);
    }
    free(s.visited);
    free(s.region);
    return boxes;
}

// ---- Reading order

static struct point get_centre(const struct box *box) {
    return interpolate_points(box->corners[TOP_LEFT], box->corners[BOTTOM_RIGHT], 0.5);
}

static int compare_by_y(const void *a, const void *b) {
    return (get_centre(a).y > get_centre(b).y) - (get_centre(a).y < get_centre(b).y);
}

static int compare_by_x(const void *a, const void *b) {
    return (get_centre(a).x > get_centre(b).x) - (get_centre(a).x < get_centre(b).x);
}

static bool are_in_same_row(const struct box *a, const struct box *b) {
    return fabs(get_centre(a).y - get_centre(b).y) < fmin(box_get_height(a), box_get_height(b)) / 2;
}

void sort_in_reading_order(struct boxes boxes) {
    qsort(boxes.items, boxes.count, sizeof *boxes.items, compare_by_y);
    for (int first = 0, end = 1; first < boxes.count; first = end++) {
        while (end < boxes.count && are_in_same_row(&boxes.items[first], &boxes.items[end]))
            end++;
        qsort(boxes.items + first, end - first, sizeof *boxes.items, compare_by_x);
    }
}
