// The names of the precisions, as options and bundle manifests spell them.
#include "kiln/runtime.h"

const char *kiln_precision_name(kiln_precision precision) {
    switch (precision) {
    case KILN_PRECISION_F32: return "f32";
    case KILN_PRECISION_BF16X3: return "bf16x3";
    case KILN_PRECISION_BF16: return "bf16";
    case KILN_PRECISION_INT8: return "int8";
    case KILN_PRECISION_DEFAULT: break;
    }
    return NULL;
}
