#include <stdint.h>

#if defined(__AVX512F__) && defined(__AVX512VL__)
#define X86 1
#define LANES 16
#define LANE ((vi){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define X86 1
#define LANES 8
#define LANE ((vi){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define X86 0
#define LANES 4
#define LANE ((vi){0, 1, 2, 3})
#endif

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
