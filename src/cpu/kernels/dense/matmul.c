// Batched matrix products: how they are cut into tasks.
#include "cpu/kernels/dense/dots.h"
#include "cpu/kernels/dense/kernels.h"
#include "cpu/kernels/dense/pack.h"
#include "cpu/kernels/dense/product.h"
#include "cpu/kernels/dense/tasks.h"

enum {
  // A task returns to its piece of the result for every block of terms, so that piece is bounded.
  MAX_TASK_COLUMNS = 512,
  // Every task packs its own panels, which takes this many rows to repay.
  MIN_TASK_ROWS = 4 * TILE_SUMS,
  ROW_UNIT = TILE_MAX_ROWS,
  // A cheaper matrix is done before anything could be fetched behind it.
  MIN_LOOKAHEAD_COST = 1024,
};

typedef struct {
  int64_t batch_parts;
  int64_t row_parts;
  int64_t column_parts;
  int64_t slices;
} plan_t;

typedef struct {
  const brisk_matmul_t* shape;
  plan_t plan;
  brisk_repetition_t repetition;
  const float* a;
  const float* b;
  float* result;
  float* scratch;  // for each thread's products
  float* copies;   // of the result, for the slices
} matmul_t;

static int64_t result_floats(const brisk_matmul_t* shape) {
  return shape->batch * shape->m * shape->n;
}

// A matrix times a column is stored just like its transpose, a row times a matrix, and that form
// fills the vector lanes.
static brisk_matmul_t with_column_as_row(const brisk_matmul_t* shape) {
  if (shape->n > 1) return *shape;
  bool transposed = !shape->a_transposed || shape->m == 1;
  return (brisk_matmul_t){shape->batch, 1, shape->m, shape->k, false, transposed};
}

static operand_t operand_of(const brisk_matmul_t* shape) {
  return (operand_t){
      .matrices = shape->batch,
      .taps = 1,
      .depth = shape->k,
      .columns = shape->n,
      .matrix_step = shape->k * shape->n,
      .line_step = shape->b_transposed ? shape->k : shape->n,
      .transposed = shape->b_transposed,
  };
}

static int64_t task_count(const plan_t* plan) {
  return plan->batch_parts * plan->row_parts * plan->column_parts * plan->slices;
}

// Cuts one axis further, into at most `most` parts, until the plan has the tasks it wants.
static void refine(plan_t* plan, int64_t* parts, int64_t most, int64_t wanted) {
  int64_t others = task_count(plan) / *parts;
  *parts = brisk_max(*parts, brisk_min(brisk_ceil_div(wanted, others), most));
}

// The axes are cut in order of what a cut costs: nothing, reading `a` again, packing `b` again,
// and a copy of the result.
static plan_t plan_matmul(const brisk_matmul_t* shape, int threads) {
  int64_t vectors = shape->batch * brisk_ceil_div(shape->n, LANES);
  int64_t wanted = tasks_wanted(vectors * shape->k * (shape->m + MEMORY_COST), threads);
  plan_t plan = {
      .batch_parts = brisk_min(shape->batch, wanted),
      .row_parts = brisk_ceil_div(shape->m, BLOCK_ROWS),
      .column_parts = brisk_ceil_div(shape->n, MAX_TASK_COLUMNS),
      .slices = 1,
  };
  refine(&plan, &plan.column_parts, brisk_ceil_div(shape->n, PANEL_COLUMNS), wanted);
  refine(&plan, &plan.row_parts, shape->m / MIN_TASK_ROWS, wanted);
  int64_t missing = brisk_ceil_div(brisk_min(wanted, threads), task_count(&plan));
  plan.slices = slices_wanted(missing, shape->k, result_floats(shape), threads);
  refine(&plan, &plan.row_parts, shape->m / ROW_UNIT, brisk_min(wanted, threads));
  return plan;
}

static void multiply_matrices(const matmul_t* job, const product_t* first, range_t matrices,
                              float* scratch) {
  const brisk_matmul_t* shape = job->shape;
  int64_t a_floats = shape->m * shape->k;
  operand_t b = operand_of(shape);
  int64_t b_floats = first->b_layout == B_PACKED ? packed_matrix_floats(&b) : b.matrix_step;
  int64_t cost = first->rows.size * first->terms.size * brisk_ceil_div(first->columns, LANES);
  bool fetches_next = cost >= MIN_LOOKAHEAD_COST && a_floats + b_floats <= CACHE_FLOATS;
  bool is_dots = shape->m == 1 && first->b_layout == B_TRANSPOSED && shape->k >= LANES;
  lookahead_t lookahead = {0};
  product_t product = *first;
  for (int64_t i = matrices.first; i < matrices.first + matrices.count; i++) {
    product.a = first->a + i * a_floats;
    product.b = first->b + i * b_floats;
    product.c = first->c + i * shape->m * shape->n;
    if (fetches_next && i + 1 < shape->batch) {
      lookahead.streams[0] = stream_of(job->a + (i + 1) * a_floats, 1, a_floats, 0, cost);
      lookahead.streams[1] = stream_of(job->b + (i + 1) * b_floats, 1, b_floats, 0, cost);
      product.lookahead = &lookahead;
    }
    if (is_dots) {
      multiply_dots(&product);
    } else {
      multiply(&product, scratch);
    }
  }
}

static void matmul_task(void* context, int64_t task, int thread) {
  const matmul_t* job = context;
  const brisk_matmul_t* shape = job->shape;
  range_t columns = take_share(&task, shape->n, PANEL_COLUMNS, job->plan.column_parts);
  range_t rows = take_share(&task, shape->m, ROW_UNIT, job->plan.row_parts);
  range_t matrices = take_share(&task, shape->batch, 1, job->plan.batch_parts);
  int64_t slice = task;
  range_t terms = share_of(shape->k, LANES, job->plan.slices, slice);
  float* result = slice_target(slice, result_floats(shape), job->copies, job->result);

  int64_t a_row_step = shape->a_transposed ? 1 : shape->k;
  int64_t a_term_step = shape->a_transposed ? shape->m : 1;
  int64_t b_term_step = shape->b_transposed ? 1 : shape->n;
  int64_t b_column_step = shape->b_transposed ? shape->k : 1;
  b_layout_t b_layout = shape->b_transposed ? B_TRANSPOSED : B_PLAIN;
  if (job->repetition == BRISK_SAME_B) {
    operand_t b = operand_of(shape);
    b_layout = B_PACKED;
    b_term_step = packed_pitch(&b);
    b_column_step = shape->k;
  }
  product_t first = {
      .a = job->a + rows.first * a_row_step + terms.first * a_term_step,
      .b = job->b + terms.first * b_term_step + columns.first * b_column_step,
      .c = result + rows.first * shape->n + columns.first,
      .rows = nest_of(rows.count, a_row_step, shape->n),
      .terms = nest_of(terms.count, a_term_step, b_term_step),
      .columns = columns.count,
      .b_layout = b_layout,
      .b_column_step = b_column_step,
      .accumulate = job->repetition == BRISK_SUMMED && slice == 0,
      .fetches_result = true,
      .fetches_panels = b_layout != B_PACKED && shape->k * shape->n > CACHE_FLOATS,
  };
  multiply_matrices(job, &first, matrices, job->scratch + (int64_t)thread * PRODUCT_SCRATCH_FLOATS);
}

size_t matmul_scratch(const brisk_problem_t* problem, int threads) {
  brisk_matmul_t shape = with_column_as_row(&problem->matmul);
  int64_t copies = (plan_matmul(&shape, threads).slices - 1) * result_floats(&shape);
  return ((int64_t)threads * PRODUCT_SCRATCH_FLOATS + copies) * sizeof(float);
}

void matmul_run(const brisk_problem_t* problem, const float* a, const float* b, float* result,
                const brisk_workspace_t* workspace) {
  brisk_matmul_t shape = with_column_as_row(&problem->matmul);
  bool swapped = problem->matmul.n == 1;
  int threads = brisk_pool_threads(workspace->pool);
  float* scratch = workspace->scratch;
  float* copies = scratch + (int64_t)threads * PRODUCT_SCRATCH_FLOATS;
  if (problem->repetition == BRISK_SAME_B) b = workspace->prepared;
  matmul_t job = {
      .shape = &shape,
      .plan = plan_matmul(&shape, threads),
      .repetition = problem->repetition,
      .a = swapped ? b : a,
      .b = swapped ? a : b,
      .result = result,
      .scratch = scratch,
      .copies = copies,
  };
  brisk_pool_run(workspace->pool, task_count(&job.plan), matmul_task, &job);
  add_slices(workspace->pool, job.plan.slices, result_floats(&shape), copies, result);
}

// A single column takes the place of `a`, which is never packed.
size_t matmul_prepared_bytes(const brisk_problem_t* problem) {
  if (problem->matmul.n == 1) return 0;
  operand_t b = operand_of(&problem->matmul);
  return b.matrices * packed_matrix_floats(&b) * sizeof(float);
}

void matmul_prepare(const brisk_problem_t* problem, const float* b, void* prepared,
                    brisk_pool_t* pool) {
  operand_t operand = operand_of(&problem->matmul);
  pack_operand(&operand, b, prepared, pool);
}

size_t matmul_sum_bytes(const brisk_problem_t* problem) {
  return result_floats(&problem->matmul) * sizeof(float);
}

void matmul_finish(const brisk_problem_t* problem, const float* sum, float* result,
                   brisk_pool_t* pool) {
  copy_floats(pool, result_floats(&problem->matmul), sum, result);
}
