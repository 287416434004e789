#include "cpu/kernels/lanes/machine.h"

#include <stdalign.h>

#include "base/integers.h"
#include "cpu/kernels/lanes/functions.h"
#include "cpu/kernels/lanes/vector_math.h"
#include "cpu/kernels/narrow.h"

// Half of the registers, which leaves room for the ops' own work. What is left of a tile after the
// whole chunks goes in short ones, and then a vector at a time.
enum { CHUNK_VECTORS = LANES == 16 ? 16 : 8, SHORT_VECTORS = CHUNK_VECTORS / 4 };
enum { LINE_LANES = 16, PREFETCH_LANES = 1024 };

// In the expressions, `a` is a vector of the accumulator and B the same vector of the slot.
#define EACH(expression)                               \
  UNROLL for (int64_t i = 0; i < vectors; i++) {       \
    __attribute__((unused)) vfloat a = accumulator[i]; \
    accumulator[i] = (vfloat)(expression);             \
  }                                                    \
  break
#define READ(data) (vectors == 1 ? vload_up_to(data, count) : vload((data) + i * LANES))
#define B READ(slot)

ALWAYS_INLINE void move_halves(brisk_dtype_t dtype, bool stores, uint16_t* halves,
                               vfloat* accumulator, int vectors, int count) {
  UNROLL for (int64_t i = 0; i < vectors; i++) {
    uint16_t* place = halves + i * LANES;
    if (i * LANES % (2 * LINE_LANES) == 0) __builtin_prefetch(place + 2 * PREFETCH_LANES);
    if (stores) {
      vstore_narrow(dtype, place, accumulator[i], vectors == 1 ? count : LANES);
    } else {
      accumulator[i] = vload_narrow(dtype, place, vectors == 1 ? count : LANES);
    }
  }
}

#define MOVE_HALVES(dtype, stores)                                                              \
  move_halves(dtype, stores, (uint16_t*)slot + starts[BRISK_PACE_STREAM], accumulator, vectors, \
              count);                                                                           \
  break

// Either whole vectors, or one vector of which `count` lanes exist.
ALWAYS_INLINE void run_chunk(const brisk_instruction_t* next, const brisk_slot_t* slots,
                             const int64_t* starts, int vectors, int count) {
  vfloat accumulator[CHUNK_VECTORS] = {0};
  for (;; next++) {
    float* slot = slots[next->slot].data + starts[slots[next->slot].pace];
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
        const float* if_false = other->data + starts[other->pace];
        EACH(vselect((vint)a, B, READ(if_false)));
      }

      case BRISK_LANE_NEG: EACH(-a);
      case BRISK_LANE_ABS: EACH(vabs(a));
      case BRISK_LANE_SIGN: EACH(vselect(vabs(a) > 0, vcopysign(vsplat(1), a), a));
      case BRISK_LANE_RELU: EACH(vgreater(vsplat(0), a) + 0.0F);  // the sum makes 0 of -0
      case BRISK_LANE_ROUND: EACH(vround(a));
      case BRISK_LANE_SQRT: EACH(vsqrt(a));
      case BRISK_LANE_RSQRT: EACH(1 / vsqrt(a));
      case BRISK_LANE_ELU:
      case BRISK_LANE_FLOOR:
      case BRISK_LANE_CEIL:
      case BRISK_LANE_EXP:
      case BRISK_LANE_EXPM1:
      case BRISK_LANE_LOG:
      case BRISK_LANE_LOG1P:
      case BRISK_LANE_TANH:
      case BRISK_LANE_LOGISTIC:
      case BRISK_LANE_ERF:
      case BRISK_LANE_FLOAT_TO_INT:
      case BRISK_LANE_SIN:
      case BRISK_LANE_COS:
      case BRISK_LANE_REM:
      case BRISK_LANE_POW:
      case BRISK_LANE_ATAN2: {
        alignas(vfloat) float lanes[CHUNK_VECTORS * LANES];
        UNROLL for (int64_t i = 0; i < vectors; i++) vstore(lanes + i * LANES, accumulator[i]);
        ISA_SYMBOL(brisk_apply_function)(next->opcode, lanes, slot, count);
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

      case BRISK_LANE_FLOAT_TO_BOOL: EACH(a != 0);
      case BRISK_LANE_INT_TO_FLOAT: EACH(__builtin_convertvector((vint)a, vfloat));
      case BRISK_LANE_INT_TO_BOOL: EACH((vint)a != 0);
      case BRISK_LANE_UINT_TO_FLOAT: EACH(__builtin_convertvector((vuint)a, vfloat));
      case BRISK_LANE_BOOL_TO_FLOAT: EACH((vint)a & (vint)vsplat(1));
      case BRISK_LANE_FLOAT_TO_INT8: EACH(vtruncate_to_int8(a));
      case BRISK_LANE_ROUND_TO_FLOAT16: EACH(vfrom_float16(vto_float16(a)));
      case BRISK_LANE_ROUND_TO_BFLOAT16: EACH(vround_to_bfloat16(a));

      case BRISK_LANE_LOAD_FLOAT16: MOVE_HALVES(BRISK_FLOAT16, false);
      case BRISK_LANE_LOAD_BFLOAT16: MOVE_HALVES(BRISK_BFLOAT16, false);
      case BRISK_LANE_STORE_FLOAT16: MOVE_HALVES(BRISK_FLOAT16, true);
      case BRISK_LANE_STORE_BFLOAT16: MOVE_HALVES(BRISK_BFLOAT16, true);
      default: __builtin_unreachable();
    }
  }
}

typedef struct {
  const brisk_instruction_t* program;
  const brisk_slot_t* slots;
  int64_t count;
  int64_t columns;
  int64_t starts[BRISK_PACE_STILL + 1];  // of the next chunk, by pace
} run_t;

ALWAYS_INLINE void run_chunks(run_t* run, int vectors) {
  int64_t lanes = (int64_t)vectors * LANES;
  int64_t row_step = lanes < run->columns ? lanes : lanes % run->columns;
  int64_t* starts = run->starts;
  for (int64_t left;
       (left = run->count - starts[BRISK_PACE_STREAM]) >= (vectors > 1 ? lanes : 1);) {
    run_chunk(run->program, run->slots, starts, vectors, (int)brisk_min(lanes, left));
    starts[BRISK_PACE_STREAM] += lanes;
    starts[BRISK_PACE_ROW] += row_step;
    if (starts[BRISK_PACE_ROW] >= run->columns) starts[BRISK_PACE_ROW] -= run->columns;
  }
}

static __attribute__((noinline)) void run_whole_chunks(run_t* run) {
  run_chunks(run, CHUNK_VECTORS);
}
static __attribute__((noinline)) void run_short_chunks(run_t* run) {
  run_chunks(run, SHORT_VECTORS);
}
static __attribute__((noinline)) void run_vectors(run_t* run) { run_chunks(run, 1); }

void ISA_SYMBOL(brisk_machine_run)(const brisk_instruction_t* program, const brisk_slot_t* slots,
                                   int64_t count, int64_t columns) {
  enum { CHUNK = CHUNK_VECTORS * LANES, SHORT_CHUNK = SHORT_VECTORS * LANES };
  _Static_assert(BRISK_CHUNK_LANES % CHUNK == 0, "a slot must hold whole chunks");
  run_t run = {program, slots, count, columns, {0}};
  if (count >= CHUNK) run_whole_chunks(&run);
  if (count % CHUNK >= SHORT_CHUNK) run_short_chunks(&run);
  if (count % SHORT_CHUNK) run_vectors(&run);
}
