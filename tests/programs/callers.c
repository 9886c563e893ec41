// Sixteen threads share one executable, from its first call on, with a shape each.
// It is a plain program, because Criterion does not start under ThreadSanitizer.
#include "kiln/kiln.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLIENT_COUNT = 16, ITERATION_COUNT = 6, WIDTH = 512, MAX_ELEMENTS = 1 << 19 };

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (printf("expected %s; %s\n", #condition, kiln_last_error()), exit(1)))

// ---- Memory

static atomic_size_t live_bytes;

static void *allocate_counted(void *state, size_t size, size_t alignment) {
    (void)state;
    void *memory = memalign(alignment, size);
    live_bytes += malloc_usable_size(memory);
    return memory;
}

static void release_counted(void *state, void *memory) {
    (void)state;
    live_bytes -= malloc_usable_size(memory);
    free(memory);
}

// ---- Client threads

static float data[MAX_ELEMENTS];
static pthread_barrier_t start_barrier;

struct client {
    const kiln_program *program;
    kiln_executable *executable;
    kiln_context *context;
    pthread_t thread;
    int index;
    kiln_tensor output;
};

/// Dynamic sizes differ between clients. An input of integers gives an axis.
static kiln_tensor run_for_client(const struct client *client, kiln_context *context,
                                  int iteration) {
    static const int64_t axes[] = {0, 1};
    const kiln_program *p = client->program;
    for (int i = 0; i < kiln_input_count(p); i++) {
        kiln_port port = kiln_input_at(p, i);
        kiln_tensor x = {kiln_var_dtype(p, port.value), kiln_var_shape(p, port.value), data};
        x.data = x.dtype == KILN_I64 ? (const void *)&axes[(client->index + iteration) % 2] : data;
        for (int axis = 0; axis < x.shape.count; axis++)
            if (!kiln_dim_is_constant(x.shape.at[axis]))
                x.shape.at[axis] =
                    axis ? 64 + 8 * client->index : 1 + iteration % 2 + client->index % 3;
        CHECK(kiln_bind_input(context, port.name, &x) == KILN_OK);
    }
    kiln_tensor y;
    CHECK(!kiln_run(context) && !kiln_get_output(context, kiln_output_at(p, 0).name, &y));
    return y;
}

static void *run_client(void *state) {
    struct client *client = state;
    pthread_barrier_wait(&start_barrier);
    client->context = kiln_context_create(client->executable);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
        client->output = run_for_client(client, client->context, iteration);
    kiln_executable *private_executable =
        kiln_compile(client->program, NULL); // A program can be shared too.
    char *text = kiln_explain(client->context);
    CHECK(private_executable && text);
    kiln_free(text);
    kiln_executable_destroy(private_executable);
    return NULL;
}

static void count_batch(void *batch_count, int done, int total) {
    (void)total;
    *(atomic_int *)batch_count += done == 0;
}

/// Runs `p` on every client thread. Returns the contexts' total bytes divided by the weights'
/// bytes.
static double check_shared_executable(kiln_program *p, int specialization_count) {
    atomic_int batch_count = 0;
    struct client clients[CLIENT_COUNT];
    kiln_executable *executable =
        kiln_compile(p, &(kiln_options){2, .progress = count_batch, &batch_count});
    size_t before = live_bytes;
    for (int i = 0; i < CLIENT_COUNT; i++) {
        clients[i] = (struct client){p, executable, .index = i};
        CHECK(pthread_create(&clients[i].thread, NULL, run_client, &clients[i]) == 0);
    }
    for (int i = 0; i < CLIENT_COUNT; i++)
        CHECK(pthread_join(clients[i].thread, NULL) == 0);
    CHECK(batch_count == specialization_count);
    double memory_ratio =
        (double)(live_bytes - before) / (double)kiln_executable_describe(executable).weight_bytes;

    kiln_executable *reference = kiln_compile(p, &(kiln_options){1});
    kiln_context *context = kiln_context_create(reference);
    for (int i = 0; i < CLIENT_COUNT; i++) {
        kiln_tensor expected = run_for_client(&clients[i], context, ITERATION_COUNT - 1);
        CHECK(memcmp(expected.data, clients[i].output.data, kiln_tensor_bytes(&expected)) == 0);
        kiln_context_destroy(clients[i].context);
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(reference);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
    return memory_ratio;
}

static kiln_program *build_large_weights_program(void) {
    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n"), WIDTH));
    for (int layer = 0; layer < 4; layer++)
        x = kiln_primitive_tanh(
            p, kiln_matmul(p, x, kiln_constant(p, KILN_F32, KILN_SHAPE(WIDTH, WIDTH), data), false,
                           false, 1));
    kiln_output(p, "y", x);
    return p;
}

static kiln_program *build_static_input_program(void) {
    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n"), kiln_symbol(p, "m")));
    kiln_dims axes = kiln_dims_of(p, kiln_input(p, "axis", KILN_I64, KILN_SHAPE(1)));
    kiln_output(p, "y", kiln_reduce_sum(p, x, axes, false));
    return p;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && pthread_barrier_init(&start_barrier, NULL, CLIENT_COUNT) == 0);
    kiln_set_allocator(&(kiln_allocator){allocate_counted, release_counted});
    for (int i = 0; i < MAX_ELEMENTS; i++)
        data[i] = (float)(i * 7919L % 201 - 100) / 1000;
    check_shared_executable(kiln_load(argv[1]), 1);
    CHECK(check_shared_executable(build_large_weights_program(), 1) < 1);
    check_shared_executable(build_static_input_program(), 2);
    CHECK(live_bytes == 0);
    puts("1 passed, 0 failed");
    return 0;
}
