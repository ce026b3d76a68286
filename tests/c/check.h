// What the tests of the C API share. A failed check ends the program.

#include <corten.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == CORTEN_STATUS_OK)
#define REFUSED(call, status, words) CHECK((call) == CORTEN_STATUS_##status && strstr(corten_last_error(), words))

// Each stands for two arguments: a pointer and a count.
#define LIST(...) (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)
#define VALUES(...) (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)

static inline void check(bool holds, const char* text, const char* file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\nThe last error is: %s\n", file, line, text, corten_last_error());
        exit(1);
    }
}

static inline corten_array doubles(const int64_t* shape, size_t rank, const double* values, size_t count) {
    corten_array x;
    OK(corten_create(CORTEN_DTYPE_FLOAT64, shape, rank, values, count * sizeof *values, &x));
    return x;
}

// Compares an array, and frees it.
static inline bool holds(corten_array x, const double* expected, size_t count) {
    double values[16];
    bool is_equal = corten_read(x, CORTEN_DTYPE_FLOAT64, values, count * sizeof *values) == CORTEN_STATUS_OK;
    for (size_t at = 0; at < count; at++) {
        is_equal = is_equal && fabs(values[at] - expected[at]) < 1e-6;
    }
    OK(corten_free(x));
    return is_equal;
}
