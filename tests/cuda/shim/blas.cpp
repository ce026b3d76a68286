// cuBLASLt's product, as its manual defines it: column-major D = epilogue(alpha op(A) op(B) + beta C).

#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <vector>

#include "shim.h"

namespace {

enum Status { SUCCESS, ALLOCATION_FAILED = 3, INVALID_VALUE = 7, EXECUTION_FAILED = 13, INTERNAL_ERROR, NOT_SUPPORTED };
enum Type { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum Compute { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };
enum OperationAttribute { TRANSPOSE_A = 3, TRANSPOSE_B = 4, EPILOGUE = 7, BIAS_POINTER = 8 };
enum LayoutAttribute { BATCH_COUNT = 5, BATCH_STRIDE = 6 };
enum Preference { WORKSPACE_BYTES = 1, REDUCTION_MASK = 3, ALIGNMENT_A = 5, ALIGNMENT_B, ALIGNMENT_C, ALIGNMENT_D };
enum Epilogue { PLAIN = 1, BIAS = 4, GELU = 32 };

struct Attributes {
    std::map<int, int64_t> values;

    int set(int attribute, const void* value, size_t bytes, bool is_wide) {
        if (bytes != (is_wide ? 8 : 4)) return INVALID_VALUE;
        values[attribute] = is_wide ? *static_cast<const int64_t*>(value) : *static_cast<const int32_t*>(value);
        return SUCCESS;
    }

    int64_t get(int attribute, int64_t otherwise) const {
        return values.count(attribute) ? values.at(attribute) : otherwise;
    }
};

struct Operation : Attributes {
    int compute, scale;
};

struct Layout : Attributes {
    int type;
    int64_t rows, columns, pitch;

    size_t element_bytes() const { return type == F64 ? 8 : type == F32 ? 4 : 2; }

    int64_t at(int64_t batch, int64_t row, int64_t column, bool is_transposed = false) const {
        return batch * get(BATCH_STRIDE, 0) + (is_transposed ? row * pitch + column : column * pitch + row);
    }
};

// Keeps the highest bits of a float, rounding to even.
uint32_t rounded(float value, int dropped) {
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    return (value != value ? bits : bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

double load(int type, const void* data, int64_t at) {
    switch (type) {
        case F64: return static_cast<const double*>(data)[at];
        case F32: return static_cast<const float*>(data)[at];
        case F16: return static_cast<const _Float16*>(data)[at];
        default: return __builtin_bit_cast(float, uint32_t(static_cast<const uint16_t*>(data)[at]) << 16);
    }
}

void store(int type, void* data, int64_t at, double value) {
    switch (type) {
        case F64: static_cast<double*>(data)[at] = value; break;
        case F32: static_cast<float*>(data)[at] = value; break;
        case F16: static_cast<_Float16*>(data)[at] = _Float16(value); break;
        default: static_cast<uint16_t*>(data)[at] = rounded(value, 16);
    }
}

// An algorithm holds the alignments that it was chosen for, and then its rank.
struct Heuristic {
    int64_t algorithm[8];
    size_t workspace_bytes;
    int state, unused[5];
};

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return release() / 1000 * 10000; }
int cublasLtCreate(int** handle) { return is_short_of_memory() ? ALLOCATION_FAILED : (*handle = new int, SUCCESS); }
int cublasLtMatmulDescCreate(Operation** made, int compute, int scale) {
    return *made = new Operation{{}, compute, scale}, SUCCESS;
}
int cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, SUCCESS; }
int cublasLtMatmulPreferenceCreate(Attributes** made) { return *made = new Attributes, SUCCESS; }
int cublasLtMatmulPreferenceDestroy(Attributes* preference) { return delete preference, SUCCESS; }
int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, SUCCESS; }

int cublasLtMatrixLayoutCreate(Layout** made, int type, int64_t rows, int64_t columns, int64_t pitch) {
    REQUIRE(rows > 0 && columns > 0 && pitch >= rows, "a matrix is empty, or its columns overlap");
    return *made = new Layout{{}, type, rows, columns, pitch}, SUCCESS;
}

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t bytes) {
    return operation->set(attribute, value, bytes, attribute == BIAS_POINTER);
}

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t bytes) {
    return layout->set(attribute, value, bytes, attribute == BATCH_STRIDE);
}

int cublasLtMatmulPreferenceSetAttribute(Attributes* preference, int attribute, const void* value, size_t bytes) {
    return preference->set(attribute, value, bytes, attribute == WORKSPACE_BYTES);
}

// Finds nothing for a few sizes, as the real library may.
int cublasLtMatmulAlgoGetHeuristic(int*, Operation*, Layout* a, Layout*, Layout*, Layout* d, Attributes* preference,
                                   int room, Heuristic* found, int* count) {
    if (panel().failing_searches > 0) return panel().failing_searches--, INTERNAL_ERROR;
    if (a->type == BF16 && capability() < 80) return NOT_SUPPORTED;
    *count = d->rows == 7 ? 0 : std::min(room, 3);
    for (int rank = 0; rank < *count; rank++) {
        found[rank] = {};
        for (int each = 0; each < 4; each++) found[rank].algorithm[each] = preference->get(ALIGNMENT_A + each, 256);
        found[rank].algorithm[4] = rank;
    }
    return SUCCESS;
}

int cublasLtMatmul(int*, Operation* operation, const void* alpha, const void* a, Layout* of_a, const void* b,
                   Layout* of_b, const void* beta, const void* c, Layout* of_c, void* d, Layout* of_d,
                   const int64_t* alignments, void* workspace, size_t workspace_bytes, Gpu* stream) {
    require_current(stream), require_memory(stream, workspace, workspace_bytes);
    const bool turns_a = operation->get(TRANSPOSE_A, 0), turns_b = operation->get(TRANSPOSE_B, 0);
    const int64_t rows = of_d->rows, columns = of_d->columns, depth = turns_a ? of_a->rows : of_a->columns;
    const int64_t count = of_d->get(BATCH_COUNT, 1), epilogue = operation->get(EPILOGUE, PLAIN);
    REQUIRE((turns_a ? of_a->columns : of_a->rows) == rows && (turns_b ? of_b->rows : of_b->columns) == columns &&
                (turns_b ? of_b->columns : of_b->rows) == depth && of_c->rows == rows && of_c->columns == columns,
            "the sizes of a product do not fit");
    REQUIRE(of_a->type == of_b->type && of_c->type == of_d->type &&
                (of_d->type == of_a->type || (of_d->type == F32 && of_a->element_bytes() == 2)) &&
                (operation->compute == COMPUTE_64F) == (of_a->type == F64) &&
                (operation->scale == F64) == (of_a->type == F64),
            "cuBLASLt has no product of these types");
    if (is_short_of_memory()) return ALLOCATION_FAILED;
    // A grid has at most 65,535 matrices, and as many tiles along a side.
    if (count > 65535 || std::max(rows, columns) > 65535 * 32) return EXECUTION_FAILED;
    if (panel().crash || alignments[4] < panel().failing_algorithms) return EXECUTION_FAILED;
    panel().launches++, (of_a->element_bytes() == 2 ? panel().narrow_products : panel().wide_products)++;
    const std::pair<const void*, Layout*> matrices[] = {{a, of_a}, {b, of_b}, {c, of_c}, {d, of_d}};
    for (auto [data, layout] : matrices) {
        REQUIRE(layout->get(BATCH_COUNT, 1) == count, "the batches of a product differ");
        REQUIRE(uintptr_t(data) % *alignments++ == 0, "a matrix is less aligned than its algorithm expects");
        require_memory(stream, data,
                       (layout->at(count - 1, layout->rows - 1, layout->columns - 1) + 1) * layout->element_bytes());
    }
    const void* bias = reinterpret_cast<const void*>(operation->get(BIAS_POINTER, 0));
    if (epilogue & BIAS) require_memory(stream, bias, rows * of_d->element_bytes());

    // Lines along the depth.
    auto operand = [&](const Layout* layout, const void* data, int64_t batch, int64_t lines, bool is_turned) {
        std::vector<double> values;
        for (int64_t at = 0; at < lines * depth; at++) {
            double value = load(layout->type, data, layout->at(batch, at / depth, at % depth, is_turned));
            values.push_back(operation->compute == COMPUTE_TF32 ? __builtin_bit_cast(float, rounded(value, 13) << 13)
                                                                : value);
        }
        return values;
    };
    for (int64_t batch = 0; batch < count; batch++) {
        const auto left = operand(of_a, a, batch, rows, turns_a), right = operand(of_b, b, batch, columns, !turns_b);
        for (int64_t column = 0; column < columns; column++) {
            for (int64_t row = 0; row < rows; row++) {
                double sum =
                    std::transform_reduce(&left[row * depth], &left[row * depth] + depth, &right[column * depth], 0.0);
                double kept = load(operation->scale, beta, 0);
                sum *= load(operation->scale, alpha, 0);
                if (kept != 0) sum += kept * load(of_c->type, c, of_c->at(batch, row, column));
                if (epilogue & BIAS) sum += load(of_d->type, bias, row);
                if (epilogue & GELU)
                    sum *= (1 + std::tanh(std::sqrt(2 / M_PI) * (sum + 0.044715 * sum * sum * sum))) / 2;
                store(of_d->type, d, of_d->at(batch, row, column), sum);
            }
        }
    }
    return SUCCESS;
}
}
