// An architecture that has only the portable target.
#include "target/host.h"

#ifndef __x86_64__
feature_set host_get_features(void) {
    return 0;
}

feature_set host_get_architecture_features(void) {
    return 0;
}

bool host_request_amx(void) {
    return false;
}
#endif
