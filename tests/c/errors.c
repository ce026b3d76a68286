// Bad calls of the C API name their cause to their own thread, and change nothing.

#include <pthread.h>

#include "check.h"

static void refuses_arguments(corten_array x) {
    corten_array result = 7;
    float room[6];
    int64_t shape[1];
    REFUSED(corten_matmul(x, x, &result), INVALID_ARGUMENT, "(2, 3) by (2, 3)");
    REFUSED(corten_matmul(x, x, NULL), INVALID_ARGUMENT, "result: the pointer cannot be null");
    REFUSED(corten_unary("expo", x, &result), INVALID_ARGUMENT, "'expo' is not one of");
    REFUSED(corten_unary("\xff", x, &result), INVALID_ARGUMENT, "is not one of");
    REFUSED(corten_unary(NULL, x, &result), INVALID_ARGUMENT, "null");
    REFUSED(corten_cast(x, -1, &result), INVALID_ARGUMENT, "-1 is not a corten_dtype");
    REFUSED(corten_create(CORTEN_DTYPE_FLOAT32, LIST(7), room, sizeof room, &result), INVALID_ARGUMENT, "not 24");
    REFUSED(corten_create(CORTEN_DTYPE_FLOAT32, LIST(6), NULL, sizeof room, &result), INVALID_ARGUMENT, "null");
    REFUSED(corten_full(CORTEN_DTYPE_FLOAT32, LIST(-1), 0, &result), INVALID_ARGUMENT, "-1");
    REFUSED(corten_full(CORTEN_DTYPE_FLOAT32, LIST(INT64_MAX, INT64_MAX), 0, &result), INVALID_ARGUMENT, "full");
    REFUSED(corten_read(x, CORTEN_DTYPE_FLOAT64, room, sizeof room), INVALID_ARGUMENT, "has 48 bytes");
    REFUSED(corten_shape(x, shape, 1), INVALID_ARGUMENT, "room for 2");
    REFUSED(corten_softmax(x, 2, &result), INVALID_ARGUMENT, "axis 2");
    REFUSED(corten_top_k(x, 1, 0, true, &result, &result), INVALID_ARGUMENT, "same place");
    REFUSED(corten_top_k(x, 1, 0, true, &result, NULL), INVALID_ARGUMENT, "positions");
    REFUSED(corten_concat(NULL, 0, 0, &result), INVALID_ARGUMENT, "concat");
    REFUSED(corten_set_threads(0), INVALID_ARGUMENT, "0");
    REFUSED(corten_to_device(x, 9, 0, &result), INVALID_ARGUMENT, "9 is not a corten_device_type");
    REFUSED(corten_to_device(x, CORTEN_DEVICE_TYPE_GPU, corten_gpu_count(), &result), DEVICE_ERROR, "gpu");
    CHECK(result == 7 && corten_live_arrays() == 1);
}

static void refuses_handles(void) {
    corten_array freed = doubles(LIST(1), VALUES(1)), result;
    OK(corten_free(freed));
    corten_array successor = doubles(LIST(1), VALUES(2));
    REFUSED(corten_free(freed), INVALID_HANDLE, "closed");
    REFUSED(corten_binary("add", successor, freed, &result), INVALID_HANDLE, "closed");
    CHECK(corten_unary("exp", 0, &result) == CORTEN_STATUS_INVALID_HANDLE);
    OK(corten_free(0));
    for (uint64_t invented = 1, count = 0; count < 10000; count++) {
        invented = invented * 6364136223846793005u + 1442695040888963407u;
        CHECK(corten_free(invented) == CORTEN_STATUS_INVALID_HANDLE);
    }
    CHECK(holds(successor, VALUES(2)));
}

static void survives_the_memory_limit(void) {
    corten_array large;
    corten_set_memory_limit(1 << 20);
    REFUSED(corten_full(CORTEN_DTYPE_FLOAT32, LIST(1 << 20), 1, &large), OUT_OF_MEMORY, "limit");
    corten_set_memory_limit(SIZE_MAX);
    OK(corten_full(CORTEN_DTYPE_FLOAT32, LIST(1 << 20), 1, &large));
    CHECK(corten_live_bytes() >= 4 << 20);
    OK(corten_free(large));
}

enum { THREADS = 4, ROUNDS = 2000 };

static corten_array counter, one;

static void* counts_and_fails(void* name) {
    corten_array unused;
    CHECK(*corten_last_error() == 0);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(corten_unary(name, one, &unused) == CORTEN_STATUS_INVALID_ARGUMENT);
        OK(corten_binary_in_place("add", counter, one));
        CHECK(strstr(corten_last_error(), name));
    }
    return NULL;
}

static void keeps_threads_apart(void) {
    char names[THREADS][8] = {"first", "second", "third", "fourth"};
    pthread_t threads[THREADS];
    counter = doubles(NULL, 0, VALUES(0));
    one = doubles(NULL, 0, VALUES(1));
    for (int at = 0; at < THREADS; at++) CHECK(pthread_create(&threads[at], NULL, counts_and_fails, names[at]) == 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
    CHECK(holds(counter, VALUES(THREADS * ROUNDS)) && holds(one, VALUES(1)));
}

int main(void) {
    corten_array x = doubles(LIST(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    refuses_arguments(x);
    refuses_handles();
    survives_the_memory_limit();
    keeps_threads_apart();
    CHECK(holds(x, VALUES(1, 2, 3, 4, 5, 6)) && corten_live_arrays() == 0);
    return 0;
}
