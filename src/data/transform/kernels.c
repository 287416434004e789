#include <string.h>

#include "base/host.h"
#include "data/transform/warp.h"

const brisk_image_kernels_t* brisk_image_kernels(const char* isa) {
#if defined(__x86_64__)
  bool allows_avx512 = !isa || !*isa || strcmp(isa, "avx512") == 0;
  if (allows_avx512 && brisk_host_has_avx512()) return &brisk_image_kernels_avx512;
  bool allows_avx2 = allows_avx512 || strcmp(isa, "avx2") == 0;
  if (allows_avx2 && brisk_host_has_avx2()) return &brisk_image_kernels_avx2;
#endif
  (void)isa;
  return &brisk_image_kernels_generic;
}
