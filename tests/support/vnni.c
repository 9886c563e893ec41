#include "tests/support/vnni.h"

#include "tests/support/host_features.h"

#ifdef __x86_64__
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { VPDPBUSD = 0x50, VPDPWSSD = 0x52, INSTRUCTION_LENGTH = 5, HALF_BYTES = 16 };

// Byte offsets in the XSAVE area of a signal frame, and the bits of its XSTATE_BV field.
enum { XMM_OFFSET = 160, XSTATE_BV_OFFSET = 512, YMM_HIGH_OFFSET = 576 };
enum { XMM_STATE = 1 << 1, YMM_HIGH_STATE = 1 << 2, STATE_BYTES = 16 * HALF_BYTES };

union vector {
    uint8_t u8[32];
    int8_t i8[32];
    int16_t i16[16];
    uint32_t sums[8];
};

/// XSAVE does not write a component that is in its initial state, which is all zeros.
static void materialize_registers(uint8_t *xsave_area) {
    if (!(xsave_area[XSTATE_BV_OFFSET] & XMM_STATE))
        memset(xsave_area + XMM_OFFSET, 0, STATE_BYTES);
    if (!(xsave_area[XSTATE_BV_OFFSET] & YMM_HIGH_STATE))
        memset(xsave_area + YMM_HIGH_OFFSET, 0, STATE_BYTES);
    xsave_area[XSTATE_BV_OFFSET] |= XMM_STATE | YMM_HIGH_STATE;
}

static union vector read_register(const uint8_t *xsave_area, ptrdiff_t index) {
    union vector value;
    memcpy(value.u8, xsave_area + XMM_OFFSET + index * HALF_BYTES, HALF_BYTES);
    memcpy(value.u8 + HALF_BYTES, xsave_area + YMM_HIGH_OFFSET + index * HALF_BYTES, HALF_BYTES);
    return value;
}

static void write_register(uint8_t *xsave_area, ptrdiff_t index, const union vector *value) {
    memcpy(xsave_area + XMM_OFFSET + index * HALF_BYTES, value->u8, HALF_BYTES);
    memcpy(xsave_area + YMM_HIGH_OFFSET + index * HALF_BYTES, value->u8 + HALF_BYTES, HALF_BYTES);
}

/// Returns whether `code` is one of the two instructions, as VEX.66.0F38.W0 on three registers.
static bool is_dot_product(const uint8_t *code) {
    return code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[2] & 0x83) == 1 &&
           (code[3] == VPDPBUSD || code[3] == VPDPWSSD) && code[4] >> 6 == 3;
}

static void emulate_instruction(int signal, siginfo_t *info, void *context) {
    (void)signal;
    const uint8_t *code = info->si_addr;
    if (!is_dot_product(code))
        abort();
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    uint8_t *xsave_area = (uint8_t *)saved->fpregs;
    materialize_registers(xsave_area);
    int destination = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8);
    union vector result = read_register(xsave_area, destination),
                 a = read_register(xsave_area, ~code[2] >> 3 & 15),
                 b = read_register(xsave_area, (code[4] & 7) | (~code[1] >> 2 & 8));
    for (int i = 0; code[3] == VPDPBUSD && i < 32; i++)
        result.sums[i / 4] += (uint32_t)(a.u8[i] * b.i8[i]);
    for (int i = 0; code[3] == VPDPWSSD && i < 16; i++)
        result.sums[i / 2] += (uint32_t)(a.i16[i] * b.i16[i]);
    if (!(code[2] & 4)) // VEX.L is 0.
        memset(result.u8 + HALF_BYTES, 0, HALF_BYTES);
    write_register(xsave_area, destination, &result);
    saved->gregs[REG_RIP] += INSTRUCTION_LENGTH;
}

void enable_avx_vnni(void) {
    struct sigaction action = {.sa_sigaction = emulate_instruction, .sa_flags = SA_SIGINFO};
    if ((host_get_features() & (FEATURE_AVX2 | FEATURE_AVX_VNNI)) == FEATURE_AVX2 &&
        sigaction(SIGILL, &action, NULL) == 0)
        add_host_features(FEATURE_AVX_VNNI);
}
#else
void enable_avx_vnni(void) {
}
#endif
