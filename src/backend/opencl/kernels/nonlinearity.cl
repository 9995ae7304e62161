// What graph/activation_formulas.h needs, for eight channels at a time. common.cl follows that file
// and ends this meaning of Real.
#define Real float8
#define RESIDUA_OVER_REALS static inline

static inline float8 exponential(float8 x) { return exp(x); }
static inline float8 logistic(float8 x) { return 1 / (1 + exp(-x)); }
static inline float8 error_function(float8 x) { return erf(x); }
static inline float8 rectified(float8 x) { return select(x, (float8)0, x < 0); }

static inline float8 clamped(float8 x, float low, float high) {
  return select(select(x, (float8)low, x < low), (float8)high, x > high);
}

static inline float8 within(float8 x, float low, float high) {
  return select((float8)0, (float8)1, (x > low) & (x < high));
}
