#include "cpu/kernels/dense/product.h"

#include "base/integers.h"
#include "cpu/kernels/dense/pack.h"

// With fewer rows, a panel is not read often enough to repay a copy.
enum { ROWS_WORTH_PACKING = 48 };

static bool should_pack(const product_t* product, const panel_t* panel) {
  if (product->b_layout != B_PLAIN) return product->b_layout == B_TRANSPOSED;
  if (panel->columns % LANES != 0) return true;
  bool is_compact = product->terms.steps[0].other == panel->columns;
  return !is_compact && panel->row_count >= ROWS_WORTH_PACKING;
}

static void multiply_packed_copy(const product_t* product, panel_t panel, float* packed) {
  offsets_t terms[BLOCK_TERMS];
  int64_t pitch = brisk_round_up(panel.columns, LANES);
  for (int64_t k = 0; k < panel.term_count; k++) {
    terms[k] = (offsets_t){panel.terms[k].a, k * pitch};
  }
  if (product->b_layout == B_TRANSPOSED) {
    pack_transposed(panel.b + panel.terms[0].other, product->b_column_step, panel.term_count,
                    panel.columns, packed, pitch);
  } else {
    for (int64_t k = 0; k < panel.term_count; k++) {
      pack_term(panel.b + panel.terms[k].other, panel.columns, packed + k * pitch);
    }
  }
  panel.b = packed;
  panel.terms = terms;
  multiply_panel(&panel);
}

// The panel of a matrix that comes after the one at `term` and `column`.
static stream_t next_panel(const product_t* product, const panel_t* panel, int64_t term,
                           int64_t column) {
  column += PANEL_COLUMNS;
  if (column >= product->columns) {
    column = 0;
    term += panel->term_count;
  }
  int64_t terms = brisk_min(product->terms.size - term, panel->term_count);
  if (terms == 0) return (stream_t){0};
  int64_t columns = brisk_min(product->columns - column, PANEL_COLUMNS);
  int64_t term_step = product->terms.steps[0].other;
  const float* b = product->b + term * term_step + column * product->b_column_step;
  int64_t cost = panel->row_count * panel->term_count * brisk_ceil_div(panel->columns, LANES);
  return product->b_layout == B_TRANSPOSED
             ? stream_of(b, columns, terms, product->b_column_step, cost)
             : stream_of(b, terms, columns, term_step, cost);
}

static void multiply_block(const product_t* product, panel_t panel, int64_t term, float* scratch) {
  lookahead_t lookahead = {0};
  for (int64_t j = 0; j < product->columns; j += PANEL_COLUMNS) {
    panel.b = product->b + j * product->b_column_step;
    panel.c = product->c + j;
    panel.columns = brisk_min(product->columns - j, PANEL_COLUMNS);
    if (product->fetches_panels) {
      lookahead.streams[0] = next_panel(product, &panel, term, j);
      panel.lookahead = &lookahead;
    }
    if (panel.term_count > 0 && should_pack(product, &panel)) {
      multiply_packed_copy(product, panel, scratch);
    } else {
      multiply_panel(&panel);
    }
  }
}

void multiply(const product_t* product, float* scratch) {
  offsets_t rows[BLOCK_ROWS];
  offsets_t terms[BLOCK_TERMS];
  panel_t panel = {
      .a = product->a,
      .rows = rows,
      .terms = terms,
      .fetches_result = product->fetches_result,
      .lookahead = product->lookahead,
  };
  for (int64_t i = 0; i < product->rows.size; i += panel.row_count) {
    panel.row_count = next_block(product->rows.size - i, BLOCK_ROWS, TILE_SUMS);
    nest_expand(&product->rows, i, panel.row_count, rows);
    int64_t k = 0;
    do {
      panel.term_count = next_block(product->terms.size - k, BLOCK_TERMS, LANES);
      nest_expand(&product->terms, k, panel.term_count, terms);
      panel.accumulate = product->accumulate || k > 0;
      multiply_block(product, panel, k, scratch);
      k += panel.term_count;
    } while (k < product->terms.size);
  }
}
