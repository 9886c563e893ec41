#include "tests/support/amx.h"

#include "tests/support/host_features.h"

#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

static int tile_request_count;
static bool is_emulating, denies_requests;

// The linker sends the library's calls here.
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
bool __real_host_request_amx(void);

bool __wrap_host_request_amx(void) {
    tile_request_count++;
    return !denies_requests && (is_emulating || __real_host_request_amx());
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

void mock_amx_support(void) {
    is_emulating = true;
    add_host_features(host_get_architecture_features());
}

int get_amx_request_count(void) {
    return tile_request_count;
}

void deny_amx_requests(void) {
    denies_requests = true;
}

#ifdef __x86_64__
enum { TILE_COUNT = 8, ROWS = 16, ROW_BYTES = 64 };

static _Thread_local struct {
    bool configured;
    union tile {
        float sums[ROWS][ROWS];
        uint16_t pairs[ROWS][ROWS][2];
    } tiles[TILE_COUNT];
} amx_state;

/// Aborts on anything that the hardware would fault on, or that Kiln never emits.
static void abort_unless(bool condition) {
    if (!condition)
        abort();
}

static void load_tile_configuration(const uint8_t *bytes) {
    for (int i = 0; i < 64; i++) {
        bool is_width = i >= 16 && i < 16 + 2 * TILE_COUNT && i % 2 == 0;
        bool is_height = i >= 48 && i < 48 + TILE_COUNT;
        abort_unless(bytes[i] == (i == 0 ? 1 : is_width ? ROW_BYTES : is_height ? ROWS : 0));
    }
    memset(&amx_state, 0, sizeof amx_state);
    amx_state.configured = true;
}

static inline float flush_subnormal(float x) {
    return fabsf(x) < 0x1p-126F ? 0 : x;
}

static inline float widen_bf16(uint16_t half) {
    union {
        uint32_t word;
        float value;
    } bits = {(uint32_t)half << 16};
    return flush_subnormal(bits.value);
}

/// Even and odd k have separate accumulators, and subnormals are flushed to zero.
__attribute__((target("avx512f"))) static void multiply_tiles(union tile *c, const union tile *a,
                                                              const union tile *b) {
    abort_unless(c != a && c != b && a != b);
    for (int row = 0; row < ROWS; row++) {
        float sums[2][ROWS] = {0};
        for (int k = 0; k < 2 * ROWS; k++)
            for (int n = 0; n < ROWS; n++)
                sums[k % 2][n] =
                    flush_subnormal(fmaf(widen_bf16(a->pairs[row][k / 2][k % 2]),
                                         widen_bf16(b->pairs[k / 2][n][k % 2]), sums[k % 2][n]));
        for (int n = 0; n < ROWS; n++)
            c->sums[row][n] = flush_subnormal(flush_subnormal(c->sums[row][n]) +
                                              flush_subnormal(sums[0][n] + sums[1][n]));
    }
}

/// An instruction with a three-byte VEX prefix.
struct instruction {
    int prefix, opcode, reg, rm, vvvv, length;
    uint8_t *address;
    int64_t stride;
};

static struct instruction decode_instruction(const uint8_t *code, const greg_t *saved_registers) {
    static const int registers[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                    REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15};
    abort_unless(code[0] == 0xc4 && (code[1] & 0x9f) == 0x82 && (code[2] & 0x84) == 0);
    struct instruction in = {code[2] & 3,        code[3], code[4] >> 3 & 7, code[4] & 7,
                             ~code[2] >> 3 & 15, 5};
    int mode = code[4] >> 6, base = in.rm;
    if (mode == 3)
        return in;
    if (base == 4) {
        uint8_t sib = code[in.length++];
        int index = (sib >> 3 & 7) | (~code[1] >> 3 & 8);
        in.stride = index == 4 ? 0 : saved_registers[registers[index]] << (sib >> 6);
        base = sib & 7;
    }
    abort_unless(mode == 1 || (mode == 0 && base != 5));
    in.address = (uint8_t *)saved_registers[registers[base | (~code[1] >> 2 & 8)]];
    if (mode == 1)
        in.address += (int8_t)code[in.length++];
    return in;
}

static void emulate_instruction(int signal, siginfo_t *info, void *context) {
    enum { CONFIGURE = 0x490, ZERO = 0x493, STORE = 0x4b2, LOAD = 0x4b3, DOT = 0x5c2 };
    (void)signal;
    greg_t *saved_registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    struct instruction in = decode_instruction(info->si_addr, saved_registers);
    union tile *tile = &amx_state.tiles[in.reg];
    int op = in.opcode << 4 | in.prefix;
    abort_unless(amx_state.configured || op == CONFIGURE);
    if (op == CONFIGURE && in.address)
        load_tile_configuration(in.address);
    else if (op == CONFIGURE)
        amx_state.configured = false;
    else if (op == ZERO)
        memset(tile, 0, sizeof *tile);
    else if (op == DOT)
        multiply_tiles(tile, &amx_state.tiles[in.rm], &amx_state.tiles[in.vvvv]);
    else
        abort_unless((op == LOAD || op == STORE) && in.address);
    for (int row = 0; row < ROWS && (op == LOAD || op == STORE); row++) {
        void *memory = in.address + row * in.stride, *tile_row = tile->sums[row];
        memcpy(op == LOAD ? tile_row : memory, op == LOAD ? memory : tile_row, ROW_BYTES);
    }
    saved_registers[REG_RIP] += in.length;
}

bool enable_amx(void) {
    if ((host_get_features() & (FEATURE_AVX512_BF16 | FEATURE_AMX_BF16)) == FEATURE_AVX512_BF16)
        is_emulating = sigaction(SIGILL,
                                 &(struct sigaction){.sa_sigaction = emulate_instruction,
                                                     .sa_flags = SA_SIGINFO},
                                 NULL) == 0;
    if (is_emulating)
        add_host_features(FEATURE_AMX_BF16);
    return host_get_features() & FEATURE_AMX_BF16 && setenv("KILN_ISA", "amx", 1) == 0;
}
#else
bool enable_amx(void) {
    return false;
}
#endif
