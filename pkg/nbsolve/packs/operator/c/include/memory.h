typedef VECTOR($element) __attribute__((aligned(1))) raw_$dtype;

INLINE vf widen_bf16(raw_bf16 x) {
#if X86
    vu bits;
    __asm__("vpmovzxwd %1, %0" : "=v"(bits) : "v"(x));
    return (vf)(bits << 16);
#else
    return (vf)(CONVERT(x, vu) << 16);
#endif
}

INLINE vf round_bf16_vf(vf x) {
    vu even = ((vu)x + 0x7fff + ((vu)x >> 16 & 1)) & 0xffff0000;
    return where_vf(x == x, (vf)even, all_vf(__builtin_nanf("")));
}

INLINE raw_bf16 narrow_bf16(vf x) { return CONVERT((vu)round_bf16_vf(x) >> 16, raw_bf16); }

INLINE vf widen_f16(raw_f16 x) {
#if X86
    vf wide;
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(x));
    return wide;
#elif defined(__aarch64__)
    return CONVERT((VECTOR(_Float16))x, vf);
#else
    vi bits = CONVERT(x, vi), magnitude = (bits & 0x7fff) << 13;
    vi special = (magnitude >= 0x7c00 << 13) & 0x7f800000;
    return (vf)((vi)((vf)magnitude * 0x1p112f) | special | (bits & 0x8000) << 16);
#endif
}

INLINE raw_f16 narrow_f16(vf x) {
#if X86
    raw_f16 half;
    __asm__("vcvtps2ph $$0, %1, %0" : "=v"(half) : "v"(x));
    return half;
#elif defined(__aarch64__)
    return (raw_f16)CONVERT(x, VECTOR(_Float16));
#else
    vf size = smaller(abs_vf(x), all_vf(65536));
    vi normal = ((vi)size - (112 << 23) + 0xfff + ((vi)size >> 13 & 1)) >> 13;
    vi bits = where_vi(size < 0x1p-14f, (vi)(size + 0.5f) & 0xfff, normal);
    return CONVERT(where_vi(x == x, bits, all_vi(0x7e00)) | ((vi)x >> 16 & 0x8000), raw_f16);
#endif
}

INLINE vf round_f16_vf(vf x) { return widen_f16(narrow_f16(x)); }

INLINE vi widen_bool(raw_bool x) {
#if X86
    vi bytes;
    __asm__("vpmovzxbd %1, %0" : "=v"(bytes) : "m"(x));
    return bytes != 0;
#else
    return CONVERT(x, vi) != 0;
#endif
}

INLINE raw_bool narrow_bool(vi mask) { return CONVERT(mask & 1, raw_bool); }

INLINE $vector widen_$dtype(raw_$dtype x) { return CONVERT(x, $vector); }

INLINE raw_$dtype narrow_$dtype($vector x) { return CONVERT(x, raw_$dtype); }

/* Lane l gets p[l * step]. Small steps are whole vectors, shuffled. */
INLINE $vector load_$dtype(const $element *p, i64 step) {
    if (step < 1 || step > 4) return widen_$dtype((raw_$dtype)BY_LANE(p[l * step]));
    const raw_$dtype *vectors = (const raw_$dtype *)p;
    $vector x = widen_$dtype(vectors[0]);
    UNROLL for (int k = 1; k < step; k++) {
        vi from = LANE * (int)step - (k - 1) * LANES;
        if (k > 1) from = where_vi(from < LANES, LANE, from); /* these lanes are in place already */
        x = pick_$vector(x, widen_$dtype(vectors[k]), from & (2 * LANES - 1));
    }
    return x;
}

/* Lanes that fall outside the buffer get 0. */
INLINE $vector gather_$dtype(const $element *p, vl at, i64 size) {
    return widen_$dtype((raw_$dtype)BY_LANE((uint64_t)at[l] < (uint64_t)size ? p[at[l]] : 0));
}

static __attribute__((noinline, cold)) $vector load_edge_$dtype(const $element *p, i64 at, i64 step, i64 size) {
    raw_$dtype x = {0};
    for (int l = 0; l < LANES; l++, at += step)
        if (at >= 0 && at < size) x[l] = p[at];
    return widen_$dtype(x);
}

/* Whether loads that start anywhere from `low` to `high` stay in a buffer of `size`. */
INLINE int inside(i64 low, i64 high, i64 step, i64 size) {
    i64 below = step < 0 ? -step * (LANES - 1) : 0, above = step > 0 ? step * LANES - 1 : 0;
    return __builtin_expect(low >= below && high < size - above, 1);
}

/* Spare lanes may read any part of the buffer, so only its two ends need care. */
INLINE $vector load_checked_$dtype(const $element *p, i64 at, i64 step, i64 size) {
    return inside(at, at, step, size) ? load_$dtype(p + at, step) : load_edge_$dtype(p, at, step, size);
}

/* The lanes stand at `index` on an axis of `size`, and those past its end are left out. */
INLINE void store_$dtype($element *p, i64 step, $vector value, i64 index, i64 size) {
    raw_$dtype x = narrow_$dtype(value);
    int whole = size % LANES == 0 || index + LANES <= size;
    if (step != 1) {
        UNROLL for (int l = 0; l < LANES; l++)
            if (whole || l < size % LANES) p[l * step] = x[l];
    } else if (whole) {
        *(raw_$dtype *)p = x;
    } else {
        raw_$dtype rest = x;
        __builtin_memcpy(p, &rest, size % LANES * sizeof *p);
    }
}

INLINE void scatter_$dtype($element *p, vl at, $vector value, i64 index, i64 size) {
    raw_$dtype x = narrow_$dtype(value);
    for (int l = 0; l < least(LANES, size - index); l++) p[at[l]] = x[l];
}

#ifdef __linux__
#include <sys/mman.h>
#endif
/* Faulting a fresh tensor in by 4 KB pages takes longer than most kernels do. This is only advice. */
static void use_huge_pages(void *start, i64 bytes) {
#ifdef MADV_HUGEPAGE
    uintptr_t page = 1 << 21, first = ((uintptr_t)start + page - 1) & -page, last = ((uintptr_t)start + bytes) & -page;
    madvise((void *)first, last - first, MADV_HUGEPAGE);
#endif
}
