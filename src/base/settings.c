#include "base/settings.h"

#include <stdlib.h>

const char* brisk_setting(const char* name) {
  const char* value = getenv(name);
  return value && *value ? value : NULL;
}

brisk_status_t brisk_setting_count(const char* name, int most, int* count) {
  const char* text = brisk_setting(name);
  *count = 0;
  if (!text) return BRISK_OK;
  char* end = NULL;
  long number = strtol(text, &end, 10);
  if (*end || number < 1 || number > most) {
    return brisk_fail(BRISK_CODE_INVALID_ARGUMENT,
                      "%s must be a whole number from 1 to %d, got '%s'", name, most, text);
  }
  *count = (int)number;
  return BRISK_OK;
}
