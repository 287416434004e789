// Compiled once for each instruction set.
#include "data/transform/warp.h"

#include "data/transform/lanes.h"

enum { MOST_PACKED_CHANNELS = 4 };

// Coordinates are cut off here, which keeps any of them, even NaN, convertible to an integer.
static const float FAR = 0x1p30F;
// A coordinate that should be on the edge may miss it by this, through rounding.
static const float EDGE_ERROR = 1e-3F;

typedef struct {
  float size;
  float last;  // the greatest float that is an index
  float period;
  float periods_per_pixel;
  int stride;
} axis_t;

// The two neighbours of a coordinate along one axis. Their weights add up to less than 1 where a
// constant border shows.
typedef struct {
  ints_t offsets[2];
  floats_t weights[2];
} taps_t;

static axis_t make_axis(int size, int stride, brisk_border_t border) {
  bool ends_overlap = border == BRISK_BORDER_MIRROR || border == BRISK_BORDER_SCIPY_WRAP;
  bool goes_back = border == BRISK_BORDER_MIRROR || border == BRISK_BORDER_REFLECT;
  float period = (float)(ends_overlap && size > 1 ? size - 1 : size) * (goes_back ? 2.0F : 1.0F);
  int last = size <= 1 << 24 ? size - 1 : (size - 1) & ~127;
  return (axis_t){(float)size, (float)last, period, 1 / period, stride};
}

INLINE floats_t within_period(floats_t at, const axis_t* axis) {
  at = clamp(at, -FAR, FAR);
  return at - round_down(at * axis->periods_per_pixel) * axis->period;
}

INLINE floats_t there_and_back(floats_t at, const axis_t* axis) {
  at = within_period(at, axis);
  return at_most(at, axis->period - at);
}

INLINE ints_t is_inside(floats_t at, const axis_t* axis) {
  return (at >= -EDGE_ERROR) & (at <= axis->last + EDGE_ERROR);
}

INLINE taps_t find_taps(floats_t at, const axis_t* axis, brisk_border_t border, bool is_bilinear) {
  floats_t moved = at;
  switch (border) {
    case BRISK_BORDER_REFLECT: moved = there_and_back(at + 0.5F, axis) - 0.5F; break;
    case BRISK_BORDER_MIRROR: moved = there_and_back(at, axis); break;
    case BRISK_BORDER_WRAP: moved = within_period(at, axis); break;
    case BRISK_BORDER_SCIPY_WRAP:
      moved = choose(is_inside(at, axis), at, within_period(at, axis));
      break;
    default: break;
  }
  bool blends_past_edge = border == BRISK_BORDER_WRAP || border == BRISK_BORDER_CONSTANT;
  moved = blends_past_edge ? clamp(moved, -1, axis->size) : clamp(moved, 0, axis->last);
  floats_t first = round_down(is_bilinear ? moved : moved + 0.5F);
  floats_t fraction = is_bilinear ? moved - first : all(0);
  taps_t taps = {.weights = {1 - fraction, fraction}};
  for (int i = 0; i < (is_bilinear ? 2 : 1); i++) {
    floats_t index = first + (float)i;
    if (border == BRISK_BORDER_WRAP) {
      index = choose(index < 0, all(axis->last), zero_unless(index <= axis->last, index));
    } else if (border == BRISK_BORDER_CONSTANT || border == BRISK_BORDER_SCIPY_CONSTANT) {
      ints_t shows = is_inside(border == BRISK_BORDER_CONSTANT ? index : at, axis);
      taps.weights[i] = zero_unless(shows, taps.weights[i]);
      index = at_least(index, all(0));
    }
    taps.offsets[i] = to_ints(at_most(index, all(axis->last))) * axis->stride;
  }
  return taps;
}

// One word holds all the channels of a pixel of bytes.
INLINE void read_pixels(const void* data, bool is_float, int channels, ints_t offsets,
                        floats_t* values) {
  ints_t words = is_float ? offsets : GATHER(data, offsets, 1);
  for (int c = 0; c < channels; c++) {
    values[c] = is_float ? (floats_t)GATHER((const void*)((const float*)data + c), offsets, 4)
                         : to_floats(words >> 8 * c & 255);
  }
}

INLINE void sample(const void* data, bool is_float, int channels, bool is_bilinear, const taps_t* x,
                   const taps_t* y, floats_t* values) {
  if (!is_bilinear) {
    read_pixels(data, is_float, channels, y->offsets[0] + x->offsets[0], values);
    for (int c = 0; c < channels; c++) values[c] *= x->weights[0] * y->weights[0];
    return;
  }
  for (int row = 0; row < 2; row++) {
    floats_t left[MOST_PACKED_CHANNELS];
    floats_t right[MOST_PACKED_CHANNELS];
    read_pixels(data, is_float, channels, y->offsets[row] + x->offsets[0], left);
    read_pixels(data, is_float, channels, y->offsets[row] + x->offsets[1], right);
    for (int c = 0; c < channels; c++) {
      floats_t part = (left[c] * x->weights[0] + right[c] * x->weights[1]) * y->weights[row];
      values[c] = row == 0 ? part : values[c] + part;
    }
  }
}

INLINE void add_fill(float fill, const taps_t* x, const taps_t* y, int channels, floats_t* values) {
  floats_t covered = (x->weights[0] + x->weights[1]) * (y->weights[0] + y->weights[1]);
  for (int c = 0; c < channels; c++) values[c] += fill * (1 - covered);
}

// From a vector for each channel to pixel after pixel. The lanes' numbers fold to constants.
INLINE void write_pixels(const floats_t* values, int channels, int count, float* target) {
  floats_t mixed[MOST_PACKED_CHANNELS];
  for (int part = 0; part < channels; part++) {
    ints_t elements = lane_numbers() + part * PIXELS;
    mixed[part] = permute(values[0], elements / channels);
    for (int c = 1; c < channels; c++) {
      floats_t of_channel = permute(values[c], elements / channels);
      mixed[part] = choose(elements % channels == c, of_channel, mixed[part]);
    }
  }
  if (count < PIXELS) {
    memcpy(target, mixed, sizeof(float) * count * channels);
    return;
  }
  for (int part = 0; part < channels; part++) {
    memcpy(target + part * PIXELS, &mixed[part], sizeof(floats_t));
  }
}

// Takes `channels` at once. If the image has more, that is 1, and it takes each in turn.
INLINE void warp_as(const brisk_image_t* source, const brisk_warp_t* warp, float* target,
                    bool is_float, int channels, bool is_bilinear) {
  const brisk_image_t image = *source;
  const brisk_size_t size = warp->size;
  const brisk_affine_t map = warp->map;
  const brisk_border_t border = warp->sampling.border;
  const float fill = warp->sampling.fill;
  const bool is_filled =
      fill != 0 && (border == BRISK_BORDER_CONSTANT || border == BRISK_BORDER_SCIPY_CONSTANT);
  const int turns = channels == 1 && is_float ? image.channels : 1;
  const axis_t across = make_axis(image.size.width, image.channels, border);
  const axis_t down = make_axis(image.size.height, image.row_stride, border);
  for (int row = 0; row < size.height; row++) {
    const float row_x = (float)(map.x[1] * row + map.x[2]);
    const float row_y = (float)(map.y[1] * row + map.y[2]);
    for (int column = 0; column < size.width; column += PIXELS) {
      floats_t columns = to_floats(lane_numbers() + column);
      taps_t x = find_taps(columns * (float)map.x[0] + row_x, &across, border, is_bilinear);
      taps_t y = find_taps(columns * (float)map.y[0] + row_y, &down, border, is_bilinear);
      int count = size.width - column < PIXELS ? size.width - column : PIXELS;
      for (int turn = 0; turn < turns; turn++) {
        floats_t values[MOST_PACKED_CHANNELS];
        sample((const char*)image.data + turn * sizeof(float), is_float, channels, is_bilinear, &x,
               &y, values);
        if (is_filled) add_fill(fill, &x, &y, channels, values);
        if (turns == 1) write_pixels(values, channels, count, target);
        for (int i = 0; turns > 1 && i < count; i++) target[i * turns + turn] = values[0][i];
      }
      target += count * image.channels;
    }
  }
}

INLINE void warp_by_layout(const brisk_image_t* source, const brisk_warp_t* warp, float* target,
                           bool is_bilinear) {
  if (source->is_float && source->channels == 3) {
    warp_as(source, warp, target, true, 3, is_bilinear);
  } else if (source->is_float) {
    warp_as(source, warp, target, true, 1, is_bilinear);
  } else if (source->channels == 1) {
    warp_as(source, warp, target, false, 1, is_bilinear);
  } else if (source->channels == 3) {
    warp_as(source, warp, target, false, 3, is_bilinear);
  } else {
    warp_as(source, warp, target, false, 4, is_bilinear);
  }
}

static void warp_image(const brisk_image_t* source, const brisk_warp_t* warp, float* target) {
  if (warp->sampling.is_bilinear) {
    warp_by_layout(source, warp, target, true);
  } else {
    warp_by_layout(source, warp, target, false);
  }
}

static void copy_image(const brisk_image_t* source, float* restrict target) {
  int64_t length = (int64_t)source->size.width * source->channels;
  int rows = source->size.height;
  if (length == source->row_stride) {
    length *= rows;
    rows = 1;
  }
  for (int y = 0; y < rows; y++, target += length) {
    const uint8_t* row = brisk_image_at(source, y, 0);
    if (source->is_float) {
      memcpy(target, row, length * sizeof(float));
    } else {
      for (int64_t i = 0; i < length; i++) target[i] = row[i];
    }
  }
}

const brisk_image_kernels_t KERNELS = {warp_image, copy_image};
