"""GDB on a process that has loaded kernels. Timeouts turn a hang into a failure."""

import ctypes
import re
import subprocess
import sys

from tests.support.programs import BUILD, ROOT, get_command_output

GDB = ("gdb", "-nx", "-q", "-batch", "-iex", "set debuginfod enabled off")
TIMEOUT_SECONDS = 120

WAITING_SCRIPT = """
import os, sys, kiln, numpy
model = kiln.load(sys.argv[1]).compile()
model(numpy.zeros((1, 1, 8, 8), numpy.float32))
pipes = [os.pipe() for _ in range(20)]  # These reuse the descriptors that loading closed.
print("ready", flush=True)
print(input())
"""


def allow_any_debugger():
    set_ptracer, any_process = 0x59616D61, ctypes.c_long(-1)
    ctypes.CDLL(None).prctl(set_ptracer, any_process, 0, 0, 0)


def test_a_backtrace_names_a_kernel_and_unwinds_through_it():
    commands = [
        "set breakpoint pending on",
        "break -qualified -function 'kiln: softmax'",
        "run",
        "stepi 20",
        "backtrace",
        "delete",
        "continue",
    ]
    options = [part for command in commands for part in ("-ex", command)]
    program = BUILD / "kiln-demo", ROOT / "examples/digits"
    output = get_command_output(*GDB, *options, "--args", *program, timeout=TIMEOUT_SECONDS)
    assert re.search(r"#0 .* in kiln: softmax \(\)\n(#.*\n)+#.* main \(", output), output
    assert "exited normally" in output


def test_a_process_continues_after_a_debugger_has_attached():
    with subprocess.Popen(
        [sys.executable, "-c", WAITING_SCRIPT, ROOT / "examples/digits"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=allow_any_debugger,
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            commands = "-ex", "backtrace", "-ex", "info functions ^kiln:"
            output = get_command_output(*GDB, "-p", process.pid, *commands, timeout=TIMEOUT_SECONDS)
            assert "#1 " in output and "kiln: matmul + add" in output, output
            assert process.communicate("resumed\n", TIMEOUT_SECONDS)[0] == "resumed\n"
        finally:
            process.kill()
