#include <stdint.h>

#if defined(__AVX512F__) && defined(__AVX512VL__)
#define X86 1
#define LANES 16
#define BY_LANE(value) {FOUR(0, value), FOUR(4, value), FOUR(8, value), FOUR(12, value)}
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define X86 1
#define LANES 8
#define BY_LANE(value) {FOUR(0, value), FOUR(4, value)}
#else
#define X86 0
#define LANES 4
#define BY_LANE(value) {FOUR(0, value)}
#endif

/* BY_LANE makes a vector from an expression in the lane's number, l. */
#define ONE(lane, value) ({ const int l = lane; value; })
#define FOUR(lane, value) ONE(lane, value), ONE(lane + 1, value), ONE(lane + 2, value), ONE(lane + 3, value)
#define LANE ((vi)BY_LANE(l))

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define VECTOR(type) type __attribute__((vector_size(LANES * sizeof(type))))
#define CONVERT __builtin_convertvector
#define INF __builtin_inff()

typedef int64_t i64;
typedef VECTOR(float) vf;
typedef VECTOR(double) vd;
typedef VECTOR(int32_t) vi; /* also a mask: -1 for true, 0 for false */
typedef VECTOR(uint32_t) vu;
typedef VECTOR(int64_t) vl;

/* torch_parallel_for, set on loading: the kernels run on torch's own threads. */
int32_t (*parallel_for)(i64 first, i64 last, i64 grain, void (*kernel)(i64, i64, void *), void *buffers);
