#include "frontend/importers/common/wrong_formats.h"

#include <string.h>

#define OPTIMUM_HINT "`optimum-cli export onnx --model DIRECTORY OUTPUT`"
#define SAFETENSORS                                                                                \
    "a safetensors file, which has weights but no graph: export the model to ONNX, with "          \
    "torch.onnx.export or " OPTIMUM_HINT
#define PYTORCH                                                                                    \
    "a PyTorch file: load it in PyTorch and export the model with torch.onnx.export, or for a "    \
    "Transformers model use " OPTIMUM_HINT
#define KERAS_HINT "run keras.saving.load_model(PATH).export(DIRECTORY), and load that directory"
#define KERAS "a Keras model: " KERAS_HINT
#define HDF5 "an HDF5 file. If it is a Keras model, " KERAS_HINT
#define TFLITE                                                                                     \
    "a TensorFlow Lite model: load the SavedModel that it was made from, or convert it with "      \
    "`python -m tf2onnx.convert --tflite PATH --output model.onnx`"
#define GGUF                                                                                       \
    "a GGUF file, which has weights for llama.cpp but no graph: use an ONNX export of the "        \
    "original model, such as " OPTIMUM_HINT " makes"

static bool contains(struct bytes bytes, const char *text) {
    return bytes.size && memmem(bytes.data, bytes.size, text, strlen(text));
}

/// A safetensors file starts with the 64-bit length of a JSON header.
static bool is_safetensors(struct bytes prefix, size_t file_size) {
    uint64_t length = 0;
    if (!bytes_match_at(prefix, sizeof length, "{\""))
        return false;
    memcpy(&length, prefix.data, sizeof length);
    return length <= UINT32_MAX && length < file_size;
}

/// The first entries of a zip archive show which framework wrote it.
static const char *describe_archive(struct bytes prefix) {
    if (contains(prefix, "/data.pkl") || contains(prefix, "/data/") ||
        contains(prefix, "/archive_format"))
        return PYTORCH;
    return contains(prefix, "keras_version") ? KERAS : "a zip archive: unpack it first";
}

/// Returns what `file` is and what to do with it, or NULL if it may be a model.
static const char *describe_contents(const struct model_file *file) {
    static const struct {
        const char *magic, *description;
        size_t offset;
    } signatures[] = {
        {"version https://git-lfs", "a Git LFS pointer, not the file itself: run `git lfs pull`"},
        {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", PYTORCH},
        {"\x80\x02", "a pickle of " TRAINING_WEIGHTS_HINT},
        {"\x80\x03", "a pickle of " TRAINING_WEIGHTS_HINT},
        {"\x80\x04", "a pickle of " TRAINING_WEIGHTS_HINT},
        {"\x80\x05", "a pickle of " TRAINING_WEIGHTS_HINT},
        {"\x1f\x8b", "compressed with gzip: unpack it first"},
        {"\x89HDF", HDF5},
        {"GGUF", GGUF},
        {"node {", "a TensorFlow graph as text: write it with as_text=False"},
        {"saved_model_schema", "a TensorFlow SavedModel as text: save it in the binary form"},
        {"ir_version:", "an ONNX model as text: save it in the binary form"},
        {"TFL3", TFLITE, 4},
        {"ORTM", "ONNX Runtime's own format: use the .onnx file that it was made from", 4},
        {"<!DOCTYPE", "a web page, not the download itself"},
        {"<!doctype", "a web page, not the download itself"},
        {"<html", "a web page, not the download itself"},
        {"\xff\xfe", "UTF-16 text: save it as UTF-8"},
        {"\xfe\xff", "UTF-16 text: save it as UTF-8"},
    };
    struct bytes prefix = blob_read_prefix(file->contents);
    if (is_safetensors(prefix, file->contents.size))
        return SAFETENSORS;
    if (bytes_match_at(prefix, 0, "PK\x03\x04"))
        return describe_archive(prefix);
    for (int i = 0; i < COUNT_OF(signatures); i++)
        if (bytes_match_at(prefix, signatures[i].offset, signatures[i].magic))
            return signatures[i].description;
    return NULL;
}

void reject_known_wrong_formats(const struct model_file *file) {
    const char *description = describe_contents(file);
    REQUIRE(!description, "%s is %s", file->label, description);
}

const char *describe_wrong_extension(const char *path) {
    static const struct {
        const char *suffix, *description;
    } names[] = {
        {".safetensors", SAFETENSORS},
        {".pt", PYTORCH},
        {".pth", PYTORCH},
        {".pt2", PYTORCH},
        {"pytorch_model.bin", PYTORCH},
        {".keras", KERAS},
        {".h5", HDF5},
        {".tflite", TFLITE},
        {".gguf", GGUF},
        {".pdparams", TRAINING_WEIGHTS_HINT},
    };
    size_t length = strlen(path);
    for (int i = 0; i < COUNT_OF(names); i++) {
        size_t suffix_length = strlen(names[i].suffix);
        if (length >= suffix_length && strcmp(path + length - suffix_length, names[i].suffix) == 0)
            return names[i].description;
    }
    return NULL;
}
