#include "cpu/kernels/lanes/functions.h"

#include "cpu/kernels/lanes/vector_math.h"

#define EACH_VECTOR(expression)              \
  for (int i = 0; i < count; i += LANES) {   \
    vfloat a = vload(lanes + i);             \
    vstore(lanes + i, (vfloat)(expression)); \
  }                                          \
  break

// The ops that models rarely spend time in go through libm.
#define EACH_LANE(expression)                              \
  for (int i = 0; i < count; i++) lanes[i] = (expression); \
  break

void ISA_SYMBOL(brisk_apply_function)(brisk_opcode_t opcode, float* lanes, const float* operand,
                                      int count) {
  switch (opcode) {
    case BRISK_LANE_ELU: EACH_VECTOR(velu(a));
    case BRISK_LANE_FLOOR: EACH_VECTOR(vfloor(a));
    case BRISK_LANE_CEIL: EACH_VECTOR(-vfloor(-a));
    case BRISK_LANE_EXP: EACH_VECTOR(vexp(a));
    case BRISK_LANE_EXPM1: EACH_VECTOR(vexpm1(a));
    case BRISK_LANE_LOG: EACH_VECTOR(vlog(a));
    case BRISK_LANE_LOG1P: EACH_VECTOR(vlog1p(a));
    case BRISK_LANE_TANH: EACH_VECTOR(vtanh(a));
    case BRISK_LANE_LOGISTIC: EACH_VECTOR(1 / (1 + vexp(-a)));
    case BRISK_LANE_ERF: EACH_VECTOR(verf(a));
    case BRISK_LANE_FLOAT_TO_INT: EACH_VECTOR(vtruncate(a));
    case BRISK_LANE_SIN: EACH_LANE(sinf(lanes[i]));
    case BRISK_LANE_COS: EACH_LANE(cosf(lanes[i]));
    case BRISK_LANE_REM: EACH_LANE(fmodf(lanes[i], operand[i]));
    case BRISK_LANE_POW: EACH_LANE(powf(lanes[i], operand[i]));
    default: EACH_LANE(atan2f(lanes[i], operand[i]));
  }
}
