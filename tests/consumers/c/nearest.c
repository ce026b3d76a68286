#include <corten.h>
#include <stdio.h>

int main(void) {
    const float rows[3][2] = {{1, 0}, {0.6f, 0.8f}, {0, 1}}, wanted[2] = {0.8f, 0.6f};
    corten_array table = 0, query = 0, scores = 0, best = 0, position = 0;
    int64_t row = -1;
    if (corten_create(CORTEN_DTYPE_FLOAT32, (int64_t[]){3, 2}, 2, rows, sizeof rows, &table) ||
        corten_create(CORTEN_DTYPE_FLOAT32, (int64_t[]){2}, 1, wanted, sizeof wanted, &query) ||
        corten_matmul(table, query, &scores) || corten_top_k(scores, 1, -1, true, &best, &position) ||
        corten_read(position, CORTEN_DTYPE_INT64, &row, sizeof row)) {
        fprintf(stderr, "%s\n", corten_last_error());
    }
    printf("Row %d is nearest.\n", (int)row);
    corten_array all[] = {table, query, scores, best, position};
    for (int at = 0; at < 5; at++) corten_free(all[at]);
    return row == 1 && corten_live_arrays() == 0 ? 0 : 1;
}
