// Feature detection for the host CPU and operating system. Each supported architecture has a file
// that defines these functions; generic.c is the fallback.
#pragma once

#include "target/target.h"

feature_set host_get_features(void);

/// The features that the host's compiler can generate code for, whether or not it runs here.
feature_set host_get_architecture_features(void);

/// Requests permission for this process to use AMX. It is permanent, and makes the OS reject very
/// small signal stacks, so it is requested only for programs that use AMX.
bool host_request_amx(void);
