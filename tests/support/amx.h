// AMX emulation for a host that lacks it: each tile instruction traps, and a SIGILL handler
// executes it. The machine code under test is the same as on real hardware, but its speed is not.
#pragma once

#include <stdbool.h>

/// Makes "amx" the default target for the rest of this test. False if the host lacks the bf16
/// vector instructions that go with it.
bool enable_amx(void);

/// Makes any host report AMX and grant permission to use it, for a test that runs no kernel.
void mock_amx_support(void);

/// Returns how many times Kiln has requested permission to use AMX.
int get_amx_request_count(void);

/// Makes those requests fail for the rest of this test.
void deny_amx_requests(void);
