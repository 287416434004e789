#include "cpu/kernels/lanes/machine.h"

#include "base/integers.h"
#include "cpu/kernels/lanes/vector_math.h"

// As many as leave AVX2's sixteen registers room for the ops' own work.
enum { CHUNK_VECTORS = 8 };
enum { LINE_LANES = 16, PREFETCH_LANES = 384 };

// The ops that models rarely spend time in go through libm, a lane at a time.
static __attribute__((noinline)) void apply_libm(brisk_opcode_t opcode, float* a, const float* b,
                                                 int count) {
  for (int i = 0; i < count; i++) {
    switch (opcode) {
      case BRISK_LANE_SIN: a[i] = sinf(a[i]); break;
      case BRISK_LANE_COS: a[i] = cosf(a[i]); break;
      case BRISK_LANE_REM: a[i] = fmodf(a[i], b[i]); break;
      case BRISK_LANE_POW: a[i] = powf(a[i], b[i]); break;
      default: a[i] = atan2f(a[i], b[i]); break;
    }
  }
}

// In the expressions, `a` is a vector of the accumulator and B the same vector of the slot.
#define EACH(expression)                               \
  UNROLL for (int64_t i = 0; i < vectors; i++) {       \
    __attribute__((unused)) vfloat a = accumulator[i]; \
    accumulator[i] = (vfloat)(expression);             \
  }                                                    \
  break
#define READ(data) (vectors == 1 ? vload_up_to(data, count) : vload((data) + i * LANES))
#define B READ(slot)

// Either whole vectors, or one vector of which `count` lanes exist.
ALWAYS_INLINE void run_chunk(const brisk_instruction_t* next, const brisk_slot_t* slots,
                             int64_t first, int vectors, int count) {
  vfloat accumulator[CHUNK_VECTORS] = {0};
  for (;; next++) {
    float* slot = slots[next->slot].data + (first & slots[next->slot].mask);
    switch ((brisk_opcode_t)next->opcode) {
      case BRISK_LANE_UNSUPPORTED:
      case BRISK_LANE_NOTHING:
      case BRISK_LANE_END: return;
      case BRISK_LANE_LOAD: EACH(B);
      case BRISK_LANE_STORE:
        UNROLL for (int64_t i = 0; i < vectors; i++) {
          vstore_up_to(slot + i * LANES, accumulator[i], vectors == 1 ? count : LANES);
        }
        break;
      case BRISK_LANE_PREFETCH:
        UNROLL for (int64_t i = 0; i < vectors * LANES; i += LINE_LANES) {
          __builtin_prefetch(slot + i + PREFETCH_LANES);
        }
        break;
      case BRISK_LANE_SELECT: {
        const brisk_slot_t* other = &slots[next->other_slot];
        const float* if_false = other->data + (first & other->mask);
        EACH(vselect((vint)a, B, READ(if_false)));
      }

      case BRISK_LANE_NEG: EACH(-a);
      case BRISK_LANE_ABS: EACH(vabs(a));
      case BRISK_LANE_SIGN: EACH(vselect(vabs(a) > 0, vcopysign(vsplat(1), a), a));
      case BRISK_LANE_RELU: EACH(vselect(a <= 0, vsplat(0), a));
      case BRISK_LANE_FLOOR: EACH(vfloor(a));
      case BRISK_LANE_CEIL: EACH(-vfloor(-a));
      case BRISK_LANE_ROUND: EACH(vround(a));
      case BRISK_LANE_SQRT: EACH(vsqrt(a));
      case BRISK_LANE_RSQRT: EACH(1 / vsqrt(a));
      case BRISK_LANE_EXP: EACH(vexp(a));
      case BRISK_LANE_EXPM1: EACH(vexpm1(a));
      case BRISK_LANE_LOG: EACH(vlog(a));
      case BRISK_LANE_LOG1P: EACH(vlog1p(a));
      case BRISK_LANE_TANH: EACH(vtanh(a));
      case BRISK_LANE_LOGISTIC: EACH(1 / (1 + vexp(-a)));
      case BRISK_LANE_ERF: EACH(verf(a));
      case BRISK_LANE_SIN:
      case BRISK_LANE_COS:
      case BRISK_LANE_REM:
      case BRISK_LANE_POW:
      case BRISK_LANE_ATAN2: {
        float lanes[CHUNK_VECTORS * LANES] = {0};
        UNROLL for (int64_t i = 0; i < vectors; i++) vstore(lanes + i * LANES, accumulator[i]);
        apply_libm(next->opcode, lanes, slot, count);
        EACH(vload(lanes + i * LANES));
      }
      case BRISK_LANE_ADD: EACH(a + B);
      case BRISK_LANE_SUB: EACH(a - B);
      case BRISK_LANE_SUB_FROM: EACH(B - a);
      case BRISK_LANE_MUL: EACH(a * B);
      case BRISK_LANE_DIV: EACH(a / B);
      case BRISK_LANE_DIV_INTO: EACH(B / a);
      case BRISK_LANE_MAX: EACH(vmax(a, B));
      case BRISK_LANE_MIN: EACH(vmin(a, B));
      case BRISK_LANE_EQ: EACH(a == B);
      case BRISK_LANE_NE: EACH(a != B);
      case BRISK_LANE_LT: EACH(a < B);
      case BRISK_LANE_LE: EACH(a <= B);
      case BRISK_LANE_GT: EACH(a > B);
      case BRISK_LANE_GE: EACH(a >= B);

      case BRISK_LANE_NOT: EACH(~(vint)a);
      case BRISK_LANE_AND: EACH((vint)a & (vint)B);
      case BRISK_LANE_OR: EACH((vint)a | (vint)B);
      case BRISK_LANE_XOR: EACH((vint)a ^ (vint)B);
      case BRISK_LANE_INT_NEG: EACH(-(vuint)a);
      case BRISK_LANE_INT_ADD: EACH((vuint)a + (vuint)B);
      case BRISK_LANE_INT_SUB: EACH((vuint)a - (vuint)B);
      case BRISK_LANE_INT_MUL: EACH((vuint)a * (vuint)B);
      case BRISK_LANE_INT_MAX: EACH(vselect((vint)a > (vint)B, a, B));
      case BRISK_LANE_INT_MIN: EACH(vselect((vint)a < (vint)B, a, B));
      case BRISK_LANE_INT_EQ: EACH((vint)a == (vint)B);
      case BRISK_LANE_INT_NE: EACH((vint)a != (vint)B);
      case BRISK_LANE_INT_LT: EACH((vint)a < (vint)B);
      case BRISK_LANE_INT_LE: EACH((vint)a <= (vint)B);
      case BRISK_LANE_SHIFT_LEFT: EACH(((vuint)a << ((vuint)B & 31)) & (vuint)((vuint)B < 32));
      case BRISK_LANE_SHIFT_RIGHT: EACH(((vuint)a >> ((vuint)B & 31)) & (vuint)((vuint)B < 32));

      case BRISK_LANE_FLOAT_TO_INT: EACH(vtruncate(a));
      case BRISK_LANE_FLOAT_TO_BOOL: EACH(a != 0);
      case BRISK_LANE_INT_TO_FLOAT: EACH(__builtin_convertvector((vint)a, vfloat));
      case BRISK_LANE_INT_TO_BOOL: EACH((vint)a != 0);
      case BRISK_LANE_UINT_TO_FLOAT: EACH(__builtin_convertvector((vuint)a, vfloat));
      case BRISK_LANE_BOOL_TO_FLOAT: EACH((vint)a & (vint)vsplat(1));
    }
  }
}

static __attribute__((noinline)) void run_vectors(const brisk_instruction_t* program,
                                                  const brisk_slot_t* slots, int64_t first,
                                                  int64_t end) {
  for (; first < end; first += LANES) {
    run_chunk(program, slots, first, 1, (int)brisk_min(LANES, end - first));
  }
}

void ISA_SYMBOL(brisk_machine_run)(const brisk_instruction_t* program, const brisk_slot_t* slots,
                                   int64_t count) {
  enum { CHUNK = CHUNK_VECTORS * LANES };
  _Static_assert(BRISK_CHUNK_LANES % CHUNK == 0, "a periodic slot must hold whole chunks");
  int64_t first = 0;
  for (; first + CHUNK <= count; first += CHUNK) {
    run_chunk(program, slots, first, CHUNK_VECTORS, CHUNK);
  }
  run_vectors(program, slots, first, count);
}
