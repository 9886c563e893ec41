"""Compares the importer's tables of result names with TensorFlow's op registry."""

import json
import subprocess
from pathlib import Path

from tensorflow.python.framework import op_def_registry

OP_TABLES = Path(__file__).parents[3] / "build" / "kiln-op-tables"
INTERNAL_TYPES = {"_IsCaseBelow", "_ComplexOp"}
READER_TYPES = (
    "Const Placeholder PlaceholderV2 PlaceholderWithDefault Identity IdentityN RefIdentity "
    "ReadVariableOp StopGradient PreventGradient Snapshot VarHandleOp VariableV2 Variable "
    "If StatelessIf Case StatelessCase While StatelessWhile PartitionedCall "
    "StatefulPartitionedCall Enter RefEnter Exit RefExit Switch RefSwitch _SwitchN Merge RefMerge "
    "NextIteration RefNextIteration LoopCond RestoreV2"
)
"""The ops that the reader handles without a converter."""


def check_result_names():
    tables = json.loads(subprocess.check_output(OP_TABLES, timeout=60))
    single_result_names = tables["tensorflow_single_result_names"].split("|")
    names_by_type = {
        op_type: names.split("|")
        for op_types, names in tables["tensorflow_multi_result_ops"].items()
        for op_type in op_types.split("|")
    }
    converted_types = set().union(*tables["converters"]["TensorFlow"].values()) - INTERNAL_TYPES
    op_types = {*converted_types, *READER_TYPES.split(), *names_by_type}
    for op_type in sorted(op_types):
        results = op_def_registry.get(op_type).output_arg
        expected = [result.name for result in results]
        if len(results) > 1 or op_type in names_by_type:
            assert names_by_type.get(op_type) == expected, f"{op_type} has the results {expected}"
            has_list = any(result.number_attr or result.type_list_attr for result in results)
            assert not has_list, f"{op_type} has a list among its results"
        elif expected and op_type in converted_types:
            assert expected[0] in single_result_names, f"{op_type} has the result {expected[0]}"
    return f"{len(op_types)} ops, {len(names_by_type)} with several results"
