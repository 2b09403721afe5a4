INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }

INLINE $vector all_$vector($scalar x) { return x - ($vector){0}; }

INLINE $vector where_$vector(vi mask, $vector a, $vector b) {
    $bits m = CONVERT(mask, $bits);
    return ($vector)((m & ($bits)a) | (~m & ($bits)b));
}

/* Lanes of a and b, numbered as if the two were joined. */
INLINE $vector pick_$vector($vector a, $vector b, vi from) {
#ifdef __clang__
    return ($vector)BY_LANE(from[l] < LANES ? a[from[l] % LANES] : b[from[l] % LANES]);
#else
    return __builtin_shuffle(a, b, CONVERT(from, $bits));
#endif
}

INLINE $vector swap_$vector($vector x, int distance) { return pick_$vector(x, x, LANE ^ distance); }

INLINE int any(vi mask) {
    UNROLL for (int k = 1; k < LANES; k *= 2) mask |= swap_vi(mask, k);
    return mask[0];
}

/* A vl fills two registers. GCC splits arithmetic on it in two, but compares it lane by lane. */
INLINE vi less_vl(vl a, vl b) {
    vl difference = a - b;
    return CONVERT((difference ^ ((a ^ b) & (difference ^ a))) >> 63, vi);
}

INLINE vi equal_vl(vl a, vl b) { return CONVERT((a ^ b) | (a ^ b) >> 32, vi) == 0; }

INLINE vi less_$vector($vector a, $vector b) { return a < b; }

INLINE vi equal_$vector($vector a, $vector b) { return a == b; }

INLINE vi within_vi(vi index, i64 size) { return (vu)index < (uint32_t)least(size, 1u << 31); }

INLINE vi within_vl(vl index, i64 size) { return ~less_vl(index, all_vl(0)) & less_vl(index, all_vl(size)); }

/* Gives b if either is NaN. */
INLINE vf larger(vf a, vf b) {
#if X86
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return where_vf(a > b, a, b);
#endif
}

/* Gives b if either is NaN. */
INLINE vf smaller(vf a, vf b) {
#if X86
    __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return where_vf(a < b, a, b);
#endif
}

INLINE vf maximum_vf(vf a, vf b) {
#if LANES == 16
    uint16_t numbers;
    __asm__("vcmpordps %0, %0, %1; vmaxps %2, %0, %0%{%1%}" : "+v"(a), "=Yk"(numbers) : "v"(b));
    return a;
#else
    return (vf)((vi)larger(a, b) | (a != a));
#endif
}

INLINE vf minimum_vf(vf a, vf b) {
#if LANES == 16
    uint16_t numbers;
    __asm__("vcmpordps %0, %0, %1; vminps %2, %0, %0%{%1%}" : "+v"(a), "=Yk"(numbers) : "v"(b));
    return a;
#else
    return (vf)((vi)smaller(a, b) | (a != a));
#endif
}

INLINE vf abs_vf(vf x) { return (vf)((vi)x & INT32_MAX); }

INLINE $vector maximum_$vector($vector a, $vector b) { return where_$vector(less_$vector(a, b), b, a); }

INLINE $vector minimum_$vector($vector a, $vector b) { return where_$vector(less_$vector(a, b), a, b); }

INLINE $vector abs_$vector($vector x) { return maximum_$vector(x, -x); }

/* a * b + c. The compiler may not fuse these itself: x * s - max(x * s) has to be exactly 0 at the maximum. */
INLINE vf fma_vf(vf a, vf b, vf c) {
#ifdef __clang__
#pragma STDC FP_CONTRACT ON
    return a * b + c;
#elif LANES == 16
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif X86
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(__aarch64__)
    return (vf)BY_LANE(__builtin_fmaf(a[l], b[l], c[l]));
#else
    return a * b + c;
#endif
}

/* Moves a short sum into double precision, so that a long one does not drift. */
INLINE void bank(vd *total, vf *sum) {
    *total += CONVERT(*sum, vd);
    *sum = all_vf(0);
}

/* Where x takes the lead in an argmax or argmin. NaN is best, and a tie goes to the earlier position. */
INLINE vi wins_$vector($vector x, $vector best, vi better, vi earlier) {
    vi x_nan = ~equal_$vector(x, x), best_nan = ~equal_$vector(best, best);
    return better | (x_nan & (~best_nan | earlier)) | (equal_$vector(x, best) & earlier);
}

/* Running totals along the lanes. Every lane of `carry` holds the total so far. */
INLINE vf running_sum_vf(vd *carry, vf x) {
    UNROLL for (int k = 1; k < LANES; k *= 2) x += pick_vf(all_vf(0), x, LANE + (LANES - k));
    vd sums = *carry + CONVERT(x, vd);
    *carry += CONVERT(pick_vf(x, x, all_vi(LANES - 1)), vd);
    return CONVERT(sums, vf);
}

INLINE $vector running_sum_$vector($wide *carry, $vector x) {
    for (int l = 0; l < LANES; l++) x[l] = (*carry)[0] += x[l];
    return x;
}

INLINE $vector running_prod_$vector($wide *carry, $vector x) {
    for (int l = 0; l < LANES; l++) x[l] = (*carry)[0] *= x[l];
    return x;
}
