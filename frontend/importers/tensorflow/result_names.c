#include "frontend/importers/tensorflow/result_names.h"

#include "frontend/importers/tensorflow/convert.h"

const struct named_results tensorflow_multi_result_ops[] = {
    {"TopK|TopKV2", 2, "values|indices"},
    {"DenseToDenseSetOperation", 3, "result_indices|result_values|result_shape"},
    {"FusedBatchNorm|FusedBatchNormV2", 1,
     "y|batch_mean|batch_variance|reserve_space_1|reserve_space_2"},
    {"FusedBatchNormV3|_FusedBatchNormEx", 1,
     "y|batch_mean|batch_variance|reserve_space_1|reserve_space_2|reserve_space_3"},
    {"BlockLSTM|BlockLSTMV2|LSTMBlockCell", 7, "i|cs|f|o|ci|co|h"},
    {"GRUBlockCell", 4, "r|u|c|h"},
    {"MaxPoolWithArgmax", 2, "output|argmax"},
    {"SoftmaxCrossEntropyWithLogits", 1, "loss|backprop"},
    {"UniqueWithCounts|UniqueWithCountsV2", 3, "y|idx|count"},
    {"Unique|UniqueV2", 2, "y|idx"},
    {"ListDiff", 2, "out|idx"},
    {"RequantizationRange", 2, "output_min|output_max"},
    {"QuantizeV2|Requantize|QuantizeDownAndShrinkRange|QuantizedReshape|QuantizedConcat", 3,
     "output|output_min|output_max"},
    {"QuantizedConv2D|QuantizedMaxPool|QuantizedAvgPool", 3, "output|min_output|max_output"},
    {"QuantizedMatMul", 3, "out|min_out|max_out"},
    {"QuantizedBiasAdd", 3, "output|min_out|max_out"},
    {"QuantizedAdd|QuantizedMul", 3, "z|min_z|max_z"},
    {"QuantizedRelu|QuantizedRelu6", 3, "activations|min_activations|max_activations"},
    {"NonMaxSuppressionV4", 2, "selected_indices|valid_outputs"},
    {"NonMaxSuppressionV5", 3, "selected_indices|selected_scores|valid_outputs"},
    {"CombinedNonMaxSuppression", 4, "nmsed_boxes|nmsed_scores|nmsed_classes|valid_detections"},
    {"StatelessRandomGetKeyCounter", 2, "key|counter"},
    {"StatelessRandomGetKeyCounterAlg", 3, "key|counter|alg"},
    {"TensorArrayV3", 2, "handle|flow"},
    {"TensorArrayConcatV3", 1, "value|lengths"},
    {"TensorListConcatV2", 1, "tensor|lengths"},
    {"Switch|RefSwitch", 2, "output_false|output_true"},
    {"Merge|RefMerge", 1, "output|value_index"},
    {0},
};

const char tensorflow_single_result_names[] =
    "activations|alg|band|bins|crops|dense|diagonal|flow_out|handle|index|item|length|logsoftmax|"
    "merged|out|output|output_handle|outputs|patches|product|r0|resized_images|result|"
    "selected_indices|size|softmax|sum|table_handle|tensor|value|values|y|z";

const struct named_results *find_named_results(const char *type) {
    for (const struct named_results *entry = tensorflow_multi_result_ops; entry->types; entry++)
        if (find_choice_index(entry->types, type) >= 0)
            return entry;
    return NULL;
}

int find_op_result_index(const char *type, const char *name) {
    const struct named_results *results = find_named_results(type);
    if (results)
        return find_choice_index(results->names, name);
    bool is_accepted = find_choice_index(tensorflow_single_result_names, name) >= 0 ||
                       !has_converter(tensorflow_converter_families, type);
    return is_accepted ? 0 : -1;
}
