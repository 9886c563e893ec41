#include "base/random.h"

#include "base/clock.h"

#include <stdbool.h>
#include <sys/random.h>
#include <unistd.h>

void random_generator_set_seed(struct random_generator *generator, uint64_t seed) {
    generator->seed = seed;
    generator->draw_count = 0;
    generator->is_seeded = true;
}

/// Nothing is cached, so that a forked child does not repeat its parent's values.
static uint64_t read_entropy(void) {
    uint64_t entropy = 0;
    if (getrandom(&entropy, sizeof entropy, GRND_NONBLOCK) == sizeof entropy)
        return entropy;
    return (uint64_t)get_clock_nanoseconds(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
}

struct random_key random_generator_draw(struct random_generator *generator, int64_t default_seed) {
    if (!generator->is_seeded && generator->fallback)
        generator = generator->fallback;
    uint64_t seed = generator->is_seeded ? generator->seed
                    : default_seed >= 0  ? (uint64_t)default_seed
                                         : read_entropy();
    return (struct random_key){.key = seed, .counter_high = generator->draw_count++};
}
