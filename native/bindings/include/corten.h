// Corten's C API. `make header` generates this file.
//
// A call that fails returns its reason, changes nothing, and leaves a message for corten_last_error.
// Every array that a call gives belongs to the caller, who frees it. Any thread may use any array.
// A pointer must be null or reach as many elements as the call is told of, and text must end in a zero byte.
// No pointer is kept after its call. Negative axes count from the end.

#ifndef CORTEN_H
#define CORTEN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended.
enum corten_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORTEN_STATUS_OK,
    // A bad shape, axis, index, dtype or name, or a null pointer.
    CORTEN_STATUS_INVALID_ARGUMENT,
    // An array that was freed, or never existed.
    CORTEN_STATUS_INVALID_HANDLE,
    CORTEN_STATUS_OUT_OF_MEMORY,
    // A device that is missing or has failed.
    CORTEN_STATUS_DEVICE_ERROR,
    CORTEN_STATUS_OTHER_ERROR,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum corten_status corten_status;
#else
typedef int32_t corten_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The type of an array's elements. Functions take it as an integer, so that a wrong one is only an error.
enum corten_dtype
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // One byte.
    CORTEN_DTYPE_BOOL,
    CORTEN_DTYPE_UINT8,
    CORTEN_DTYPE_UINT16,
    CORTEN_DTYPE_UINT32,
    CORTEN_DTYPE_UINT64,
    CORTEN_DTYPE_INT8,
    CORTEN_DTYPE_INT16,
    CORTEN_DTYPE_INT32,
    CORTEN_DTYPE_INT64,
    CORTEN_DTYPE_FLOAT16,
    CORTEN_DTYPE_BFLOAT16,
    CORTEN_DTYPE_FLOAT32,
    CORTEN_DTYPE_FLOAT64,
    // Two floats: the real part, then the imaginary.
    CORTEN_DTYPE_COMPLEX64,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum corten_dtype corten_dtype;
#else
typedef int32_t corten_dtype;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where an array lies.
enum corten_device_type
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORTEN_DEVICE_TYPE_CPU,
    CORTEN_DEVICE_TYPE_GPU,
    // The CPU under another name, so that a program for several devices runs on any machine.
    CORTEN_DEVICE_TYPE_LOGICAL_CPU,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum corten_device_type corten_device_type;
#else
typedef int32_t corten_device_type;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Names an array until it is freed. Zero names none.
typedef uint64_t corten_array;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Copies `bytes` bytes of row-major elements, which must fill the shape exactly, into an array on the CPU.
corten_status corten_create(int32_t dtype,
                            const int64_t *shape,
                            size_t rank,
                            const void *data,
                            size_t bytes,
                            corten_array *result);

// An array on the CPU with one value throughout.
corten_status corten_full(int32_t dtype, const int64_t *shape, size_t rank, double value, corten_array *result);

// Another array with the same values. Nothing is copied until one of the two is written to.
corten_status corten_duplicate(corten_array x, corten_array *result);

// Gives a corten_dtype.
corten_status corten_dtype_of(corten_array x, int32_t *result);

// Gives the number of axes.
corten_status corten_rank(corten_array x, size_t *result);

// Gives the number of elements.
corten_status corten_size(corten_array x, size_t *result);

// Writes each axis's size into `shape`, which has room for `capacity` of them.
corten_status corten_shape(corten_array x, int64_t *shape, size_t capacity);

// Copies the row-major elements from any device, converted to the dtype. They must fill `bytes` bytes exactly.
corten_status corten_read(corten_array x, int32_t dtype, void *data, size_t bytes);

// The same values on the device of a corten_device_type and an id. The CPU's id is 0.
corten_status corten_to_device(corten_array x, int32_t device_type, int32_t id, corten_array *result);

// Gives the corten_device_type and the id of an array's device.
corten_status corten_device_of(corten_array x, int32_t *device_type, int32_t *id);

// Frees an array, from any thread. Freeing 0 does nothing, and freeing twice is an error.
corten_status corten_free(corten_array x);

// The message of this thread's latest failure, in UTF-8, or "". It lasts until the thread's next failure.
const char *corten_last_error(void);

// An elementwise function by name, such as "exp", "sqrt" or "gelu". The error for an unknown name lists them all.
corten_status corten_unary(const char *name, corten_array x, corten_array *result);

// An elementwise function of two arrays that broadcast, such as "add", "mul", "maximum" or "lt".
corten_status corten_binary(const char *name, corten_array a, corten_array b, corten_array *result);

// corten_binary with a number on the right. An array of floats keeps its dtype, and others become float32.
corten_status corten_binary_double(const char *name, corten_array a, double b, corten_array *result);

// corten_binary with an integer on the right. An array of numbers keeps its dtype.
corten_status corten_binary_integer(const char *name, corten_array a, int64_t b, corten_array *result);

// corten_binary into its first operand, which keeps its shape and dtype. No other array changes.
corten_status corten_binary_in_place(const char *name, corten_array target, corten_array other);

// The elements of `a` where the condition holds, and of `b` elsewhere.
corten_status corten_where(corten_array condition, corten_array a, corten_array b, corten_array *result);

// The values in another corten_dtype.
corten_status corten_cast(corten_array x, int32_t dtype, corten_array *result);

// "sum", "prod", "max", "min", "mean", "var", "std", "norm", "logSumExp", "all" or "any" over `count` axes, or
// over all if `axes` is null. With `keep`, those axes stay with size 1.
corten_status corten_reduce(const char *name,
                            corten_array x,
                            const int64_t *axes,
                            size_t count,
                            bool keep,
                            corten_array *result);

// One size may be -1, which stands for whatever is left.
corten_status corten_reshape(corten_array x, const int64_t *shape, size_t rank, corten_array *result);

// Puts the axes in the given order, or reverses them if `order` is null.
corten_status corten_transpose(corten_array x, const int64_t *order, size_t rank, corten_array *result);

// NumPy's `x[start:stop:step, ...]`, with one of each for every axis. Null `steps` are all 1.
corten_status corten_slice(corten_array x,
                           const int64_t *starts,
                           const int64_t *stops,
                           const int64_t *steps,
                           size_t rank,
                           corten_array *result);

// The entries along an axis at an array of integer positions.
corten_status corten_take(corten_array x, corten_array positions, int64_t axis, corten_array *result);

// Joins `count` arrays along an axis.
corten_status corten_concat(const corten_array *arrays, size_t count, int64_t axis, corten_array *result);

// NumPy's matmul.
corten_status corten_matmul(corten_array a, corten_array b, corten_array *result);

// NumPy's einsum of `count` arrays, with an equation such as "bij,bjk->bik".
corten_status corten_einsum(const char *equation, const corten_array *arrays, size_t count, corten_array *result);

// `activation(x * transpose(weight) + bias)` in one pass, for a weight of shape (out, in). The bias may be 0. The
// activation is a name that corten_unary takes, or null.
corten_status corten_linear(corten_array x,
                            corten_array weight,
                            corten_array bias,
                            const char *activation,
                            corten_array *result);

// The softmax along an axis.
corten_status corten_softmax(corten_array x, int64_t axis, corten_array *result);

// The values in ascending order along an axis, with NaN last.
corten_status corten_sort(corten_array x, int64_t axis, corten_array *result);

// The `k` largest or smallest values along an axis, best first, and their int64 positions.
corten_status corten_top_k(corten_array x,
                           int64_t k,
                           int64_t axis,
                           bool largest,
                           corten_array *values,
                           corten_array *positions);

// corten_top_k of each row of a matrix product, which is never stored.
corten_status corten_matmul_top_k(corten_array a,
                                  corten_array b,
                                  int64_t k,
                                  bool largest,
                                  corten_array *values,
                                  corten_array *positions);

// The library's version, such as "0.1.0".
const char *corten_version(void);

// Limits the threads of each operation, the caller's included. The default is the number of cores.
corten_status corten_set_threads(int32_t count);

// Makes an allocation on the CPU fail if live bytes would pass the limit.
void corten_set_memory_limit(size_t bytes);

// The number of arrays that have not been freed.
size_t corten_live_arrays(void);

// The bytes that arrays hold on the CPU.
size_t corten_live_bytes(void);

// The number of GPUs that can be used.
int32_t corten_gpu_count(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CORTEN_H */
