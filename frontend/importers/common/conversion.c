#include "frontend/importers/common/conversion.h"

void require_evaluation_mode(bool is_evaluating) {
    if (!is_evaluating)
        UNSUPPORTED("the op is in training mode: call eval() on the model before exporting it");
}

kiln_dtype get_dtype_by_name(const char *name) {
    struct model_value type = make_typed_value(name, NULL, 0);
    if (!type.is_tensor)
        UNSUPPORTED("Kiln has no element type %s", quote_name(name));
    return type.dtype;
}
