// Environment variables. One that is empty counts as unset.
#ifndef BRISK_BASE_SETTINGS_H_
#define BRISK_BASE_SETTINGS_H_

#include "base/status.h"

// NULL if it is unset.
const char* brisk_setting(const char* name);

// A whole number from 1 to `most`, or 0 if it is unset.
BRISK_MUST_USE brisk_status_t brisk_setting_count(const char* name, int most, int* count);

#endif  // BRISK_BASE_SETTINGS_H_
