// The few vector operations of warp.c, where each lane is a pixel. The build names the kernels, and
// the compiler's target flags choose the branch below. On ARM, the plain C becomes NEON.
#ifndef BRISK_DATA_TRANSFORM_LANES_H_
#define BRISK_DATA_TRANSFORM_LANES_H_

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define PIXELS 16
#elif defined(__AVX2__)
#define PIXELS 8
#else
#define PIXELS 4
#endif

#define INLINE static inline __attribute__((always_inline))

typedef float floats_t __attribute__((vector_size(4 * PIXELS)));
typedef int32_t ints_t __attribute__((vector_size(4 * PIXELS)));

INLINE floats_t all(float value) { return value - (floats_t){0}; }
INLINE floats_t to_floats(ints_t v) { return __builtin_convertvector(v, floats_t); }
INLINE ints_t to_ints(floats_t v) { return __builtin_convertvector(v, ints_t); }
INLINE floats_t zero_unless(ints_t mask, floats_t v) { return (floats_t)(mask & (ints_t)v); }

INLINE floats_t choose(ints_t mask, floats_t if_set, floats_t if_clear) {
  return (floats_t)((mask & (ints_t)if_set) | (~mask & (ints_t)if_clear));
}

INLINE ints_t lane_numbers(void) {
  static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  ints_t v;
  memcpy(&v, numbers, sizeof v);
  return v;
}

// at_least and at_most give the bound for NaN. GATHER reads a word at base + scale * offset.
#if PIXELS == 16

#include <immintrin.h>
#define GATHER(base, offsets, scale) \
  (ints_t) _mm512_i32gather_epi32((__m512i)(offsets), base, scale)
INLINE floats_t at_least(floats_t v, floats_t bound) { return _mm512_max_ps(v, bound); }
INLINE floats_t at_most(floats_t v, floats_t bound) { return _mm512_min_ps(v, bound); }
INLINE floats_t round_down(floats_t v) { return _mm512_floor_ps(v); }
INLINE floats_t permute(floats_t v, ints_t at) { return _mm512_permutexvar_ps((__m512i)at, v); }

#elif PIXELS == 8

#include <immintrin.h>
#define GATHER(base, offsets, scale) \
  (ints_t) _mm256_i32gather_epi32(base, (__m256i)(offsets), scale)
INLINE floats_t at_least(floats_t v, floats_t bound) { return _mm256_max_ps(v, bound); }
INLINE floats_t at_most(floats_t v, floats_t bound) { return _mm256_min_ps(v, bound); }
INLINE floats_t round_down(floats_t v) { return _mm256_floor_ps(v); }
INLINE floats_t permute(floats_t v, ints_t at) { return _mm256_permutevar8x32_ps(v, (__m256i)at); }

#else

#define GATHER gather_one_by_one
INLINE ints_t gather_one_by_one(const void* base, ints_t offsets, int64_t scale) {
  int32_t words[PIXELS];
  for (int i = 0; i < PIXELS; i++) memcpy(&words[i], (const char*)base + scale * offsets[i], 4);
  return (ints_t){words[0], words[1], words[2], words[3]};
}

INLINE floats_t at_least(floats_t v, floats_t bound) { return choose(v > bound, v, bound); }
INLINE floats_t at_most(floats_t v, floats_t bound) { return choose(v < bound, v, bound); }

// For values that fit an int32_t.
INLINE floats_t round_down(floats_t v) {
  floats_t truncated = to_floats(to_ints(v));
  return truncated + to_floats(truncated > v);
}

INLINE floats_t permute(floats_t v, ints_t at) {
  return (floats_t){v[at[0]], v[at[1]], v[at[2]], v[at[3]]};
}

#endif

INLINE floats_t clamp(floats_t v, float low, float high) {
  return at_most(at_least(v, all(low)), all(high));
}

#endif  // BRISK_DATA_TRANSFORM_LANES_H_
