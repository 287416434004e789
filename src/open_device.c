// The one place that knows every kind of device: brisk_device_open.
#include <stdlib.h>
#include <string.h>

#include "cpu/device.h"

static bool names_an_accelerator(const char* name) {
  return strcmp(name, "gpu") == 0 || strcmp(name, "tpu") == 0 || strcmp(name, "xla-cpu") == 0 ||
         strncmp(name, "pjrt:", strlen("pjrt:")) == 0;
}

brisk_status_t brisk_device_open(const char* name, brisk_device_t** device) {
  const char* origin = name ? "the device" : "BRISK_DEVICE";
  if (!name) name = getenv("BRISK_DEVICE");
  if (!name || !*name || strcmp(name, "auto") == 0 || strcmp(name, "cpu") == 0) {
    brisk_cpu_options_t options;
    BRISK_TRY(brisk_cpu_options_from_environment(&options));
    return brisk_cpu_device_create(&options, device);
  }
  if (names_an_accelerator(name)) {
    return brisk_fail(BRISK_CODE_UNAVAILABLE,
                      "%s is '%s', but this version of Brisk has only the cpu device", origin,
                      name);
  }
  return brisk_fail(BRISK_CODE_INVALID_ARGUMENT, "%s must be auto or cpu, got '%s'", origin, name);
}
