#include "base/environment.h"

#include "base/text.h"

#include <stdlib.h>

const char *environment_get_string(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

double environment_get_number(const char *name, double default_value) {
    double value = 0;
    bool is_number =
        environment_get_string(name) && parse_double(environment_get_string(name), &value);
    return is_number && value >= 0 && value <= 1e9 ? value : default_value;
}
