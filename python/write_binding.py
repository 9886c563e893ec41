"""usage: write_binding.py OUTPUT HEADER...

Has cffi write the C source of kiln._native, from the public headers themselves.
"""

import re
import sys
from pathlib import Path

from cffi import FFI


def read_declarations(header: Path) -> str:
    """cffi has no preprocessor, and the package needs nothing that one would give."""
    text = re.sub(r"^#ifdef __cplusplus\n.*?^#endif\n", "", header.read_text(), flags=re.M | re.S)
    return re.sub(r"^#(.*\\\n)*.*\n", "", text, flags=re.M)


output, *headers = sys.argv[1:]
ffi = FFI()
for header in headers:
    ffi.cdef(read_declarations(Path(header)))
ffi.set_source("kiln._native", '#include "binding.h"')
ffi.emit_c_code(output)
