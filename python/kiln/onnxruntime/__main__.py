"""usage: python -m kiln.onnxruntime (SCRIPT | -m MODULE) [ARGUMENTS]

Runs a program in which `import onnxruntime` gives kiln.onnxruntime.
"""

import runpy
import sys
from pathlib import Path

PACKAGE = "kiln.onnxruntime"


def replace_onnxruntime() -> None:
    for name, module in list(sys.modules.items()):
        if name == PACKAGE or name.startswith(f"{PACKAGE}."):
            sys.modules[name.removeprefix("kiln.")] = module


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    replace_onnxruntime()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)  # As `python SCRIPT` has it.
    runpy.run_path(sys.argv[0], run_name="__main__")


main(sys.argv[1:])
