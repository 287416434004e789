// Elementary functions on vectors, within a few units in the last place. They treat NaN, the
// infinities and signed zeros as libm does.
#ifndef BRISK_CPU_KERNELS_LANES_VECTOR_MATH_H_
#define BRISK_CPU_KERNELS_LANES_VECTOR_MATH_H_

#include <float.h>
#include <math.h>

#include "base/integers.h"
#include "cpu/kernels/vector.h"

enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

ALWAYS_INLINE vfloat vabs(vfloat x) { return (vfloat)((vint)x & INT32_MAX); }

ALWAYS_INLINE vfloat vcopysign(vfloat magnitude, vfloat sign) {
  return (vfloat)((vint)vabs(magnitude) | ((vint)sign & INT32_MIN));
}

// NaN passes through.
ALWAYS_INLINE vfloat vclamp(vfloat x, float low, float high) {
  return vlesser(vsplat(high), vgreater(vsplat(low), x));
}

// From the highest power down.
ALWAYS_INLINE vfloat vpolynomial(vfloat x, const float* coefficients, int count) {
  vfloat total = vsplat(coefficients[0]);
  UNROLL for (int i = 1; i < count; i++) total = vfma(total, x, vsplat(coefficients[i]));
  return total;
}

ALWAYS_INLINE vfloat vround(vfloat x) {
#if defined(BRISK_ISA_AVX512) && !defined(BRISK_SIMDE)
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(BRISK_ISA_AVX2)
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(BRISK_ISA_NEON)
  return vrndnq_f32(x);
#else
  // From 2^23 up a float has no fraction, so adding that much rounds.
  vfloat magnitude = vabs(x);
  return vselect(magnitude < 0x1p23F, vcopysign(magnitude + 0x1p23F - 0x1p23F, x), x);
#endif
}

ALWAYS_INLINE vfloat vfloor(vfloat x) {
  vfloat nearest = vround(x);
  return vselect(nearest > x, nearest - 1, nearest);
}

// Saturates, and gives 0 for NaN.
ALWAYS_INLINE vint vtruncate(vfloat x) {
  vint inside = __builtin_convertvector(vselect(vabs(x) < 0x1p31F, x, vsplat(0)), vint);
  return inside | ((x >= 0x1p31F) & INT32_MAX) | ((x <= -0x1p31F) & INT32_MIN);
}

ALWAYS_INLINE vint vtruncate_to_int8(vfloat x) {
  vfloat inside = (vfloat)((vint)vclamp(x, INT8_MIN, INT8_MAX) & (x == x));
  return __builtin_convertvector(inside, vint);
}

ALWAYS_INLINE vfloat vpower_of_two(vint exponent) {
  return (vfloat)(((vuint)exponent + EXPONENT_BIAS) << FRACTION_BITS);
}

// Splits e^x into 2^exponent * (1 + the result), for |x| < 2^20.
ALWAYS_INLINE vfloat vexp_parts(vfloat x, vint* exponent) {
  static const float taylor[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F};
  // Adding this leaves the rounded quotient in the low bits of the sum.
  const vfloat shifter = vsplat(0x1.8p23F);
  vfloat shifted = vfma(x, vsplat((float)M_LOG2E), shifter);
  vfloat n = shifted - shifter;
  vfloat r = vfma(n, vsplat(-LN2_LOW), vfma(n, vsplat(-LN2_HIGH), x));
  *exponent = (vint)((vuint)shifted - (vuint)shifter);
  return vfma(r * r, vpolynomial(r, taylor, BRISK_COUNT_OF(taylor)), r);
}

ALWAYS_INLINE vfloat vexp(vfloat x) {
  vint exponent;
  vfloat mantissa = 1 + vexp_parts(vclamp(x, -104, 89), &exponent);
  // In two halves, so that the product overflows or underflows only where e^x does.
  vint half = exponent >> 1;
  return mantissa * vpower_of_two(half) * vpower_of_two(exponent - half);
}

ALWAYS_INLINE vfloat vexpm1(vfloat x) {
  vint exponent;
  vfloat fraction = vexp_parts(vclamp(x, -20, 89), &exponent);
  // Halved, because 2^exponent itself may overflow. Near 0 that would underflow instead.
  vfloat half_scale = vpower_of_two(exponent - 1);
  vfloat scaled = 2 * vfma(half_scale, fraction, half_scale - 0.5F);
  return vcopysign(vselect(exponent == 0, fraction, scaled), x);
}

ALWAYS_INLINE vfloat velu(vfloat x) {
  vint exponent;
  vfloat fraction = vexp_parts(vgreater(vsplat(-20), x), &exponent);
  vfloat scale = vpower_of_two(exponent);
  return vselect(x < 0, vfma(scale, fraction, scale - 1), x);
}

ALWAYS_INLINE vfloat vtanh(vfloat x) {
  vint exponent;
  vfloat fraction = vexp_parts(2 * vclamp(vabs(x), 0, 10), &exponent);
  vfloat scale = vpower_of_two(exponent);
  vfloat expm1 = vfma(scale, fraction, scale - 1);
  return vcopysign(expm1 / (expm1 + 2), x);
}

// With x = 2^exponent * m and m near 1, log m = 2 atanh s for s = (m - 1) / (m + 1).
ALWAYS_INLINE vfloat vlog(vfloat x) {
  static const float series[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
  vint is_denormal = x < FLT_MIN;
  vuint bits = (vuint)vselect(is_denormal, x * 0x1p23F, x);
  vint exponent = (vint)(bits - (vuint)vsplat((float)M_SQRT1_2)) >> FRACTION_BITS;
  vfloat f = (vfloat)(bits - ((vuint)exponent << FRACTION_BITS)) - 1;
  vfloat n = __builtin_convertvector(exponent - (is_denormal & FRACTION_BITS), vfloat);
  vfloat s = f / (2 + f);
  vfloat square = s * s;
  // 2s = f - sf, which keeps the exact f as the leading term.
  vfloat log_m = vfma(s, vfma(square, vpolynomial(square, series, BRISK_COUNT_OF(series)), -f), f);
  vfloat result = vfma(n, vsplat(LN2_HIGH), vfma(n, vsplat(LN2_LOW), log_m));
  result = vselect(x < INFINITY, result, x);
  return vselect(x <= 0, vselect(x == 0, vsplat(-INFINITY), vsplat(NAN)), result);
}

ALWAYS_INLINE vfloat vlog1p(vfloat x) {
  vfloat sum = 1 + x;
  vfloat rounding = vselect((sum > 0) & (sum < INFINITY), (sum - 1 - x) / sum, vsplat(0));
  return vselect(sum == 1, x, vlog(sum) - rounding);
}

// The coefficients are least-squares fits on Chebyshev nodes: of erf(x) / x in x^2 up to 1, and of
// log erfc(x) in x - 1 from there to 4, where erf rounds to 1.
ALWAYS_INLINE vfloat verf(vfloat x) {
  static const float near[] = {7.8824974e-05F, -8.0188550e-04F, 5.1893122e-03F, -2.6854329e-02F,
                               1.1283597e-01F, -3.7612626e-01F, 1.1283791F};
  static const float far[] = {1.5327828e-04F,  -1.7085726e-03F, 9.7411331e-03F, -4.1419223e-02F,
                              -8.4313673e-01F, -2.6389654F,     -1.8496056F};
  vfloat magnitude = vclamp(vabs(x), 0, 4);
  vfloat small = x * vpolynomial(x * x, near, BRISK_COUNT_OF(near));
  vint exponent;
  vfloat fraction = vexp_parts(vpolynomial(magnitude - 1, far, BRISK_COUNT_OF(far)), &exponent);
  vfloat large = vcopysign(1 - (1 + fraction) * vpower_of_two(exponent), x);
  return vselect(magnitude >= 1, large, small);
}

#endif  // BRISK_CPU_KERNELS_LANES_VECTOR_MATH_H_
