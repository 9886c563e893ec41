#include "frontend/importers/paddle/types.h"

const struct paddle_dtype paddle_dtypes[DTYPE_COUNT] = {
    {KILN_BOOL, "0.t_bool", "bool", 0},  {KILN_I8, "0.t_i8", "int8", 21},
    {KILN_U8, "0.t_ui8", "uint8", 20},   {KILN_I16, "0.t_i16", "int16", 1},
    {KILN_I32, "0.t_i32", "int32", 2},   {KILN_I64, "0.t_i64", "int64", 3},
    {KILN_F16, "0.t_f16", "float16", 4}, {KILN_BF16, "0.t_bf16", "bfloat16", 22},
    {KILN_F32, "0.t_f32", "float32", 5}, {KILN_F64, "0.t_f64", "float64", 6},
};

const char *paddle_get_dtype_name(kiln_dtype dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (paddle_dtypes[i].dtype == dtype)
            return paddle_dtypes[i].name;
    return "";
}

struct model_value paddle_make_tensor_type(int dtype_code, const int64_t *sizes, size_t rank) {
    const char *name = scratch_format("element type %d", dtype_code);
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (paddle_dtypes[i].code == dtype_code)
            name = kiln_dtype_name(paddle_dtypes[i].dtype);
    return make_typed_value(name, sizes, (int64_t)rank);
}
