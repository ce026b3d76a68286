// Every function of the C API gives the right result.

#include "check.h"

#define GIVES(call, ...) CHECK((call) == CORTEN_STATUS_OK && holds(result, VALUES(__VA_ARGS__)))

static corten_array result;

static void describes(corten_array x) {
    size_t rank, size;
    int64_t shape[2];
    int32_t dtype;
    OK(corten_rank(x, &rank));
    OK(corten_size(x, &size));
    OK(corten_shape(x, shape, 2));
    OK(corten_dtype_of(x, &dtype));
    CHECK(rank == 2 && size == 6 && shape[0] == 2 && shape[1] == 3 && dtype == CORTEN_DTYPE_FLOAT64);
}

// The header's constants mean the engine's dtypes.
static void stores(corten_dtype dtype, const void* three, size_t bytes) {
    uint64_t read = 0;
    OK(corten_full(dtype, NULL, 0, 3, &result));
    OK(corten_read(result, dtype, &read, bytes));
    CHECK(memcmp(&read, three, bytes) == 0);
    OK(corten_free(result));
}

static void creates(void) {
    stores(CORTEN_DTYPE_BOOL, &(bool){true}, 1);
    stores(CORTEN_DTYPE_FLOAT16, &(uint16_t){0x4200}, 2);
    stores(CORTEN_DTYPE_BFLOAT16, &(uint16_t){0x4040}, 2);
    stores(CORTEN_DTYPE_FLOAT32, &(float){3}, 4);
    stores(CORTEN_DTYPE_COMPLEX64, (float[]){3, 0}, 8);
    const int32_t unsigned_types[] = {CORTEN_DTYPE_UINT8, CORTEN_DTYPE_UINT16, CORTEN_DTYPE_UINT32,
                                      CORTEN_DTYPE_UINT64};
    const int32_t signed_types[] = {CORTEN_DTYPE_INT8, CORTEN_DTYPE_INT16, CORTEN_DTYPE_INT32, CORTEN_DTYPE_INT64};
    for (int at = 0; at < 4; at++) {
        GIVES(corten_create(unsigned_types[at], NULL, 0, &(int64_t){-1}, 1 << at, &result), pow(256, 1 << at) - 1);
        GIVES(corten_create(signed_types[at], NULL, 0, &(int64_t){-1}, 1 << at, &result), -1);
    }
    GIVES(corten_create(CORTEN_DTYPE_BOOL, LIST(3), (uint8_t[]){0, 1, 200}, 3, &result), 0, 1, 1);
    OK(corten_create(CORTEN_DTYPE_FLOAT32, LIST(0, 4), NULL, 0, &result));
    OK(corten_read(result, CORTEN_DTYPE_FLOAT32, NULL, 0));
    OK(corten_free(result));
}

static void computes_elements(corten_array x, corten_array row) {
    corten_array is_large, copy;
    GIVES(corten_unary("sqrt", row, &result), sqrt(3), 1, sqrt(2));
    GIVES(corten_binary("sub", x, row, &result), -2, 1, 1, 1, 4, 4);
    GIVES(corten_binary_double("mul", row, 0.5, &result), 1.5, 0.5, 1);
    OK(corten_binary_integer("gt", x, 4, &is_large));
    GIVES(corten_where(is_large, x, row, &result), 3, 1, 2, 3, 5, 6);
    GIVES(corten_cast(is_large, CORTEN_DTYPE_INT8, &result), 0, 0, 0, 0, 1, 1);
    OK(corten_free(is_large));
    OK(corten_duplicate(x, &copy));
    OK(corten_binary_in_place("add", copy, row));
    CHECK(holds(copy, VALUES(4, 3, 5, 7, 6, 8)));
    GIVES(corten_duplicate(x, &result), 1, 2, 3, 4, 5, 6);
}

static void reduces(corten_array x, corten_array row) {
    double total = exp(1) + exp(2) + exp(3);
    const char* names[] = {"sum", "prod", "max", "min", "mean", "var", "std", "norm", "logSumExp", "all", "any"};
    double expected[] = {6, 6, 3, 1, 2, 2. / 3, sqrt(2. / 3), sqrt(14), log(total), 1, 1};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
        GIVES(corten_reduce(names[at], row, NULL, 0, false, &result), expected[at]);
    }
    size_t rank;
    OK(corten_reduce("sum", x, LIST(-1), true, &result));
    OK(corten_rank(result, &rank));
    CHECK(rank == 2 && holds(result, VALUES(6, 15)));
    GIVES(corten_softmax(row, -1, &result), exp(3) / total, exp(1) / total, exp(2) / total);
}

static void rearranges(corten_array x, corten_array row) {
    corten_array positions;
    int64_t shape[2];
    OK(corten_reshape(x, LIST(-1, 2), &result));
    OK(corten_shape(result, shape, 2));
    CHECK(shape[0] == 3 && holds(result, VALUES(1, 2, 3, 4, 5, 6)));
    GIVES(corten_transpose(x, NULL, 0, &result), 1, 4, 2, 5, 3, 6);
    GIVES(corten_transpose(x, LIST(0, 1), &result), 1, 2, 3, 4, 5, 6);
    GIVES(corten_slice(x, (int64_t[]){1, 0}, (int64_t[]){9, -1}, NULL, 2, &result), 4, 5);
    GIVES(corten_slice(row, &(int64_t){2}, &(int64_t){INT64_MIN}, LIST(-2), &result), 2, 3);
    GIVES(corten_concat((corten_array[]){row, row}, 2, 0, &result), 3, 1, 2, 3, 1, 2);
    GIVES(corten_sort(row, 0, &result), 1, 2, 3);
    OK(corten_top_k(row, 2, -1, true, &result, &positions));
    CHECK(holds(result, VALUES(3, 2)));
    GIVES(corten_take(x, positions, 1, &result), 1, 3, 4, 6);
    CHECK(holds(positions, VALUES(0, 2)));
}

static void multiplies(corten_array x, corten_array row) {
    corten_array bias = doubles(LIST(2), VALUES(-20, 1)), columns, positions;
    GIVES(corten_matmul(x, row, &result), 11, 29);
    GIVES(corten_einsum("ij,j->j", (corten_array[]){x, row}, 2, &result), 15, 7, 18);
    GIVES(corten_linear(row, x, 0, NULL, &result), 11, 29);
    GIVES(corten_linear(row, x, bias, "relu", &result), 0, 30);
    OK(corten_transpose(x, NULL, 0, &columns));
    GIVES(corten_matmul_top_k(x, columns, 1, false, &result, &positions), 14, 32);
    CHECK(holds(positions, VALUES(0, 0)));
    OK(corten_free(bias));
    OK(corten_free(columns));
}

static void moves(corten_array row) {
    corten_array there;
    int32_t type, id;
    OK(corten_to_device(row, CORTEN_DEVICE_TYPE_LOGICAL_CPU, 3, &there));
    OK(corten_device_of(there, &type, &id));
    CHECK(type == CORTEN_DEVICE_TYPE_LOGICAL_CPU && id == 3);
    REFUSED(corten_binary("add", row, there, &result), INVALID_ARGUMENT, "cpu() and vcpu(3)");
    OK(corten_to_device(there, CORTEN_DEVICE_TYPE_CPU, 0, &result));
    OK(corten_device_of(result, &type, &id));
    CHECK(type == CORTEN_DEVICE_TYPE_CPU && id == 0);
    CHECK(holds(result, VALUES(3, 1, 2)) && holds(there, VALUES(3, 1, 2)));
}

int main(void) {
    corten_array x = doubles(LIST(2, 3), VALUES(1, 2, 3, 4, 5, 6)), row = doubles(LIST(3), VALUES(3, 1, 2));
    CHECK(corten_live_arrays() == 2 && strchr(corten_version(), '.'));
    OK(corten_set_threads(1));
    describes(x);
    creates();
    computes_elements(x, row);
    reduces(x, row);
    rearranges(x, row);
    multiplies(x, row);
    moves(row);
    OK(corten_free(x));
    OK(corten_free(row));
    CHECK(corten_live_arrays() == 0 && corten_live_bytes() == 0);
    return 0;
}
