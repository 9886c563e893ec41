// Overrides the CPU features that the library detects.
#pragma once

#include "target/host.h"

/// Makes host_get_features also report `features`, for the rest of this test.
void add_host_features(feature_set features);
