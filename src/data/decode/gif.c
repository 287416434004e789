#include <gif_lib.h>

#include "base/integers.h"
#include "data/decode/codec.h"

static int read_bytes(GifFileType* gif, GifByteType* target, int wanted) {
  brisk_bytes_t* unread = gif->UserData;
  int count = (int)brisk_min(wanted, (int64_t)unread->size);
  memcpy(target, unread->data, count);
  *unread = brisk_bytes_from(*unread, count);
  return count;
}

static brisk_status_t failure(int error) {
  if (error == D_GIF_ERR_NOT_ENOUGH_MEM) return brisk_out_of_memory("a GIF");
  if (error == D_GIF_ERR_READ_FAILED) return BRISK_BAD_DATA("it is truncated");
  const char* message = GifErrorString(error);
  return BRISK_BAD_DATA("%s", message ? message : "it is damaged");
}

static brisk_status_t check(GifFileType* gif, int outcome) {
  return outcome == GIF_OK ? BRISK_OK : failure(gif->Error);
}

static brisk_status_t find_first_frame(GifFileType* gif, GraphicsControlBlock* control) {
  for (;;) {
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    BRISK_TRY(check(gif, DGifGetRecordType(gif, &type)));
    if (type == IMAGE_DESC_RECORD_TYPE) return check(gif, DGifGetImageDesc(gif));
    if (type != EXTENSION_RECORD_TYPE) return BRISK_BAD_DATA("it has no frame");
    int code = 0;
    GifByteType* block = NULL;
    BRISK_TRY(check(gif, DGifGetExtension(gif, &code, &block)));
    if (block && code == GRAPHICS_EXT_FUNC_CODE) DGifExtensionToGCB(block[0], block + 1, control);
    while (block) BRISK_TRY(check(gif, DGifGetExtensionNext(gif, &block)));
  }
}

// Leaves one palette index for each pixel at the start of the canvas.
static brisk_status_t read_indices(GifFileType* gif, brisk_canvas_t* canvas) {
  static const int first_rows[] = {0, 4, 2, 1};
  static const int row_steps[] = {8, 8, 4, 2};
  const GifImageDesc* frame = &gif->Image;
  for (int pass = 0; pass < (frame->Interlace ? 4 : 1); pass++) {
    for (int y = first_rows[pass]; y < frame->Height; y += frame->Interlace ? row_steps[pass] : 1) {
      uint8_t* row = canvas->pixels + (int64_t)(frame->Top + y) * canvas->size.width + frame->Left;
      BRISK_TRY(check(gif, DGifGetLine(gif, row, frame->Width)));
    }
  }
  return BRISK_OK;
}

static void paint(const ColorMapObject* palette, int transparent, brisk_canvas_t* canvas) {
  for (int64_t i = brisk_size_pixels(canvas->size) - 1; i >= 0; i--) {
    uint8_t index = canvas->pixels[i];
    GifColorType colour = {index, index, index};
    if (palette) colour = index < palette->ColorCount ? palette->Colors[index] : (GifColorType){0};
    const uint8_t rgba[4] = {colour.Red, colour.Green, colour.Blue, index == transparent ? 0 : 255};
    memcpy(canvas->pixels + 4 * i, rgba, 4);
  }
}

static brisk_status_t read_image(GifFileType* gif, brisk_canvas_t* canvas) {
  GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
  BRISK_TRY(find_first_frame(gif, &control));
  const GifImageDesc* frame = &gif->Image;
  if (frame->Width <= 0 || frame->Height <= 0) return BRISK_BAD_DATA("its first frame is empty");
  BRISK_TRY(brisk_canvas_state_size(canvas, brisk_max(gif->SHeight, frame->Top + frame->Height),
                                    brisk_max(gif->SWidth, frame->Left + frame->Width)));
  BRISK_TRY(brisk_canvas_reserve(canvas, canvas->facts->size, 4));
  memset(canvas->pixels, (int)brisk_max(control.TransparentColor, 0),
         brisk_size_pixels(canvas->size));
  BRISK_TRY(read_indices(gif, canvas));
  paint(frame->ColorMap ? frame->ColorMap : gif->SColorMap, control.TransparentColor, canvas);
  return BRISK_OK;
}

brisk_status_t brisk_decode_gif(brisk_canvas_t* canvas) {
  brisk_bytes_t unread = canvas->encoded;
  int error = 0;
  GifFileType* gif = DGifOpen(&unread, read_bytes, &error);
  if (!gif) return failure(error);
  brisk_status_t status = read_image(gif, canvas);
  DGifCloseFile(gif, &error);
  return status;
}
