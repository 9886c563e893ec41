#include "tests/support/host_features.h"

static feature_set added_features;

// The linker sends the library's calls here.
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
feature_set __real_host_get_features(void);

feature_set __wrap_host_get_features(void) {
    return __real_host_get_features() | added_features;
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

void add_host_features(feature_set features) {
    added_features |= features;
}
