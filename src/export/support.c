#include <math.h>

static inline double absorb(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }
static inline double smaller(double a, double b) { return a <= b || isnan(a) ? a : b; }
static inline double larger(double a, double b) { return a >= b || isnan(a) ? a : b; }
static inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static inline double softplus(double x) { return larger(x, 0) + log1p(exp(-fabs(x))); }

/* An argument that is NULL counts as zeros. */
static inline void gather(double *to, const double *from, int length) {
    for (int i = 0; i < length; i++) to[i] = from ? from[i] : 0;
}

/* Copies a matrix whose two axes have these lengths and steps. */
static inline void block(double *to, const double *from, int rows, int down, int columns, int along) {
    for (int i = 0; to && i < rows; i++)
        for (int j = 0; j < columns; j++) to[i * columns + j] = from[i * down + j * along];
}
