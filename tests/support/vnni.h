// AVX-VNNI emulation for a host that lacks it: each vpdpbusd and vpdpwssd traps, and a SIGILL
// handler executes it. That takes microseconds, so it suits only small tensors.
#pragma once

/// Adds "avxvnni" to the targets of get_test_target for the rest of this test, if the host has
/// AVX2.
void enable_avx_vnni(void);
