/* Coefficients run from the highest power down. Those below are minimax fits. */
#define POLYNOMIAL(x, ...) ({ \
    const float c[] = {__VA_ARGS__}; \
    vf y = all_vf(c[0]); \
    UNROLL for (unsigned k = 1; k < sizeof c / sizeof *c; k++) y = fma_vf(y, x, all_vf(c[k])); \
    y; \
})

#if LANES == 16
#define ROUNDED(function, mode, x) ({ __asm__("vrndscaleps %1, %0, %0" : "+v"(x) : "i"(mode)); x; })
#elif X86
#define ROUNDED(function, mode, x) ({ __asm__("vroundps %1, %0, %0" : "+x"(x) : "i"(mode)); x; })
#else
#define ROUNDED(function, mode, x) (vf)BY_LANE(function(x[l]))
#endif

INLINE vf round_vf(vf x) { return ROUNDED(__builtin_rintf, 8, x); }

INLINE vf floor_vf(vf x) { return ROUNDED(__builtin_floorf, 9, x); }

INLINE vf ceil_vf(vf x) { return ROUNDED(__builtin_ceilf, 10, x); }

INLINE vf trunc_vf(vf x) { return ROUNDED(__builtin_truncf, 11, x); }

INLINE vf sqrt_vf(vf x) {
#if X86
    __asm__("vsqrtps %0, %0" : "+v"(x));
    return x;
#else
    return (vf)BY_LANE(__builtin_sqrtf(x[l]));
#endif
}

INLINE vf rsqrt_vf(vf x) { return 1 / sqrt_vf(x); }

INLINE vf with_sign_of(vf x, vf size) { return (vf)((vi)size | ((vi)x & INT32_MIN)); }

/* x * 2^n, for whole n up to 250 in size. */
INLINE vf scaled(vf x, vf n) {
#if LANES == 16
    __asm__("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(n));
    return x;
#else
    vi whole = CONVERT(n, vi), half = whole >> 1;
    return x * (vf)((half + 127) << 23) * (vf)((whole - half + 127) << 23);
#endif
}

/* Gives q and n, where exp(x) = (1 + q) * 2^n. */
INLINE vf exp_parts(vf x, vf *n) {
    *n = fma_vf(x, all_vf(1.44269504f), all_vf(0x1.8p23f)) - 0x1.8p23f;
    vf r = fma_vf(*n, all_vf(-1.42860677e-6f), fma_vf(*n, all_vf(-0x1.62e4p-1f), x));
    return fma_vf(r * r, POLYNOMIAL(r, 0.001388251f, 0.00836658f, 0.0416672f, 0.16666543f, 0.49999997f), r);
}

INLINE vf exp_vf(vf x) {
    vf n, q = exp_parts(smaller(all_vf(89), larger(all_vf(-110), x)), &n);
    return scaled(q + 1, n);
}

INLINE vf expm1_vf(vf x) {
    vf n, q = exp_parts(smaller(all_vf(89), larger(all_vf(-20), x)), &n);
    return where_vf(abs_vf(x) < 0x1p-25f, x, scaled(q + (1 - scaled(all_vf(1), -n)), n));
}

INLINE vf sigmoid_vf(vf x) { return 1 / (1 + exp_vf(-x)); }

INLINE vf tanh_vf(vf x) {
    vf n, q = exp_parts(smaller(all_vf(20), abs_vf(x + x)), &n), power = scaled(all_vf(1), n);
    vf grown = fma_vf(q, power, power - 1);
    return with_sign_of(x, grown / (grown + 2));
}

INLINE vf erf_vf(vf x) {
    vf a = smaller(all_vf(4), abs_vf(x)), square = a * a, n;
    vf near = POLYNOMIAL(square, 7.889123e-5f, -0.0008020842f, 0.0051895357f, -0.026854444f, 0.112836f,
                         -0.37612626f, 0.12837917f);
    vf far = POLYNOMIAL(a, 0.00021018213f, -0.0031831176f, 0.022786086f, -0.10509667f, -0.6358464f, -1.1284755f);
    vf q = exp_parts(a * far, &n);
    return with_sign_of(x, where_vf(a < 1, fma_vf(a, near, a), 1 - scaled(q + 1, n)));
}

/* Gives f and n, where a positive x = (1 + f) * 2^n, and 1 + f is within a factor of sqrt(2) of 1. */
INLINE vf log_parts(vf x, vf *n) {
    vi tiny = x < 0x1p-126f, bits = (vi)where_vf(tiny, x * 0x1p23f, x), exponent = (bits - 0x3f3504f3) >> 23;
    *n = CONVERT(exponent - (tiny & 23), vf);
    return (vf)(bits - (exponent << 23)) - 1;
}

INLINE vf log_vf(vf x) {
    vf n, f = log_parts(x, &n);
    vf curve = POLYNOMIAL(f, -0.07621856f, 0.12904494f, -0.13242985f, 0.14181814f, -0.16609082f, 0.20001975f,
                          -0.25001583f, 0.33333325f, -0.49999988f);
    vf y = fma_vf(n, all_vf(0.693147181f), fma_vf(f * f, curve, f));
    vf special = where_vf(x == 0, all_vf(-INF), (vf)((vi)x | (x < 0)));
    return where_vf((vu)x - 1 < 0x7f7fffff, y, special);
}

INLINE vf log1p_vf(vf x) {
    vf sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return where_vf(sum == 1, x, log_vf(sum) + where_vf(lost == lost, lost, all_vf(0)));
}

/* The logarithm is in double precision, since y magnifies its error. Unusual lanes go to libm. */
INLINE vf pow_vf(vf x, vf y) {
    vf n, f = log_parts(x, &n);
    vd s = CONVERT(f, vd) / (CONVERT(f, vd) + 2), series = {0};
    UNROLL for (int k = 13; k > 0; k -= 2) series = series * (s * s) + 2.0 / k;
    vd z = CONVERT(y, vd) * (CONVERT(n, vd) * 0.6931471805599453 + s * series);
    vf high = CONVERT(z, vf), power = exp_vf(high);
    power = fma_vf(power, CONVERT(z - CONVERT(high, vd), vf), power);
    vi zero = ((vi)x == 0) & (y > 0), unusual = ~zero & ~((x > 0) & (x < INF) & (abs_vf(high) < 87));
    if (any(unusual))
        for (int l = 0; l < LANES; l++)
            if (unusual[l]) power[l] = __builtin_powf(x[l], y[l]);
    return where_vf(zero, x, power);
}

/* sin(x + phase * pi), for x up to 8192 in size. Pi is in four parts, whose multiples are exact. */
INLINE vf sine(vf x, float phase) {
    vf shifted = fma_vf(x, all_vf(0.318309886f), all_vf(phase)) + 0x1.8p23f, turns = shifted - 0x1.8p23f - phase;
    const float pi[] = {0x1.92p1f, 0x1.fb4p-11f, 0x1.444p-23f, 0x1.68c234p-38f};
    UNROLL for (int k = 0; k < 4; k++) x = fma_vf(turns, all_vf(-pi[k]), x);
    vf square = x * x, curve = POLYNOMIAL(square, 2.604282e-6f, -0.00019808959f, 0.008333058f, -0.1666666f);
    return (vf)((vu)fma_vf(x * square, curve, x) ^ (vu)shifted << 31);
}

INLINE vf sin_vf(vf x) {
    return any(abs_vf(x) > 8192) ? (vf)BY_LANE(__builtin_sinf(x[l])) : where_vf(x == 0, x, sine(x, 0));
}

INLINE vf cos_vf(vf x) { return any(abs_vf(x) > 8192) ? (vf)BY_LANE(__builtin_cosf(x[l])) : sine(x, 0.5f); }
