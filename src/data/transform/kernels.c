#include <string.h>

#include "base/host.h"
#include "data/transform/warp.h"

const brisk_image_kernels_t* brisk_image_kernels(const char* isa) {
#if defined(__x86_64__)
  bool allows_avx2 = !isa || !*isa || strncmp(isa, "avx", 3) == 0;
  if (allows_avx2 && brisk_host_has_avx2()) return &brisk_image_kernels_avx2;
#endif
  (void)isa;
  return &brisk_image_kernels_generic;
}
