// Kiln, a JIT tensor compiler. This header includes all the others.
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include "kiln/base.h"
#include "kiln/bundle.h"
#include "kiln/cache.h"
#include "kiln/control.h"
#include "kiln/inspect.h"
#include "kiln/model.h"
#include "kiln/ops.h"
#include "kiln/program.h"
#include "kiln/runtime.h"

#endif
