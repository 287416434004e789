#include <webp/decode.h>
#include <webp/demux.h>

#include "data/decode/codec.h"
#include "data/decode/exif.h"

static brisk_status_t damaged(void) { return BRISK_BAD_DATA("it is truncated or damaged"); }

// An animation's first frame may cover only a part of the canvas. The demuxer has checked that.
static brisk_status_t draw_frame(const WebPIterator* frame, brisk_canvas_t* canvas) {
  size_t bytes = 4 * brisk_size_pixels(canvas->size);
  memset(canvas->pixels, 0, bytes);
  uint8_t* corner = brisk_canvas_at(canvas, frame->y_offset, frame->x_offset);
  bool is_drawn = WebPDecodeRGBAInto(frame->fragment.bytes, frame->fragment.size, corner,
                                     bytes - (corner - canvas->pixels), 4 * canvas->size.width);
  return is_drawn ? BRISK_OK : damaged();
}

static brisk_status_t read_image(const WebPDemuxer* file, brisk_canvas_t* canvas) {
  BRISK_TRY(brisk_canvas_state_size(canvas, WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT),
                                    WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH)));
  BRISK_TRY(brisk_canvas_reserve(canvas, canvas->facts->size, 4));
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(file, "EXIF", 1, &exif)) {
    canvas->facts->orientation =
        brisk_exif_orientation((brisk_bytes_t){exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  WebPIterator frame;
  if (!WebPDemuxGetFrame(file, 1, &frame)) return damaged();
  brisk_status_t status = draw_frame(&frame, canvas);
  WebPDemuxReleaseIterator(&frame);
  return status;
}

brisk_status_t brisk_decode_webp(brisk_canvas_t* canvas) {
  WebPDemuxer* file = WebPDemux(&(WebPData){canvas->encoded.data, canvas->encoded.size});
  if (!file) return damaged();
  brisk_status_t status = read_image(file, canvas);
  WebPDemuxDelete(file);
  return status;
}
