// kiln bench --callers: measures throughput with concurrent client threads, as in a server.
#include "cli/cli.h"
#include "cli/machine.h"

#include <pthread.h>
#include <string.h>

struct client {
    struct session session;
    pthread_t thread;
    double deadline;
    int64_t run_count;
};

static void *run_until_deadline(void *state) {
    struct client *client = state;
    int64_t run_count = 0;
    for (; run_count == 0 || get_time_seconds() < client->deadline; run_count++)
        check_status(kiln_run(client->session.context));
    client->run_count = run_count;
    return NULL;
}

double measure_concurrent_throughput(const struct session *session,
                                     const struct arguments *arguments) {
    int count = arguments->client_thread_count;
    struct client *clients = allocate_permanent(count * sizeof *clients);
    for (struct client *client = clients; client < clients + count; client++) {
        client->session = *session;
        client->session.context = check_not_null(kiln_context_create(session->executable));
        session_bind(&client->session, arguments, INPUTS_GENERATED);
        check_status(kiln_run(client->session.context));
    }
    double start = get_time_seconds(), run_count = 0;
    for (struct client *client = clients; client < clients + count; client++) {
        client->deadline = start + arguments->seconds;
        int error = pthread_create(&client->thread, NULL, run_until_deadline, client);
        if (error)
            exit_with_error(EXIT_FAILED, "cannot start %d client threads for --callers: %s", count,
                            strerror(error));
    }
    for (struct client *client = clients; client < clients + count; client++) {
        pthread_join(client->thread, NULL);
        run_count += (double)client->run_count;
    }
    double seconds = get_time_seconds() - start;
    for (struct client *client = clients; client < clients + count; client++)
        kiln_context_destroy(client->session.context);
    return run_count / seconds;
}
