#include "base/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

bool brisk_host_has_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool brisk_host_has_avx512(void) {
#if defined(BRISK_SIMDE)
  return brisk_host_has_avx2();
#else
  return brisk_host_has_avx2() && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
#endif
}

uint64_t brisk_host_flush_denormals(void) {
  enum { FLUSH_TO_ZERO = 1 << 15, ALL_TRAPS_MASKED = 0x3f << 7, DENORMALS_ARE_ZERO = 1 << 6 };
  uint64_t mode = _mm_getcsr();
  _mm_setcsr(FLUSH_TO_ZERO | ALL_TRAPS_MASKED | DENORMALS_ARE_ZERO);
  return mode;
}

void brisk_host_restore_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#else

bool brisk_host_has_avx2(void) { return false; }
bool brisk_host_has_avx512(void) { return false; }

#if defined(__aarch64__)

static void write_control_register(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

// The other bits are cleared, which rounds to nearest and traps nothing.
uint64_t brisk_host_flush_denormals(void) {
  enum { FLUSH_TO_ZERO = 1 << 24 };
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  write_control_register(FLUSH_TO_ZERO);
  return mode;
}

void brisk_host_restore_float_mode(uint64_t mode) { write_control_register(mode); }

#else

uint64_t brisk_host_flush_denormals(void) { return 0; }
void brisk_host_restore_float_mode(uint64_t mode) { (void)mode; }

#endif

#endif

// Leaves at 0 what is missing or is no number, such as "max".
static void read_numbers(const char* folder, const char* name, int64_t* numbers, int count) {
  char path[PATH_MAX];
  char line[64];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return;
  FILE* file = fopen(path, "re");
  if (!file) return;
  char* cursor = fgets(line, sizeof line, file);
  for (int i = 0; cursor && i < count; i++) numbers[i] = strtoll(cursor, &cursor, 10);
  (void)fclose(file);
}

static int folder_quota(const char* folder) {
  int64_t quota_and_period[2] = {0, 0};
  read_numbers(folder, "cpu.max", quota_and_period, 2);
  read_numbers(folder, "cpu.cfs_quota_us", &quota_and_period[0], 1);
  read_numbers(folder, "cpu.cfs_period_us", &quota_and_period[1], 1);
  if (quota_and_period[0] <= 0 || quota_and_period[1] <= 0) return 0;
  return (int)brisk_min(INT_MAX, 1 + (quota_and_period[0] - 1) / quota_and_period[1]);
}

static int tighter(int a, int b) { return a && (!b || a < b) ? a : b; }

int brisk_host_cgroup_quota(const char* mount, const char* group) {
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s%s", mount, group) >= (int)sizeof folder) return 0;
  int quota = folder_quota(folder);
  char* below_mount = folder + strlen(mount);
  for (char* slash; (slash = strrchr(below_mount, '/'));) {
    *slash = '\0';
    quota = tighter(quota, folder_quota(folder));
  }
  return quota;
}

static int own_cgroup_quota(void) {
  FILE* file = fopen("/proc/self/cgroup", "re");
  if (!file) return 0;
  int quota = 0;
  // Each line reads "id:controllers:path", with no controllers in version 2.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = '\0';
    const char* group = strchr(line, '/');
    if (!group) continue;
    if (strstr(line, "::/")) {
      quota = tighter(quota, brisk_host_cgroup_quota("/sys/fs/cgroup", group));
    } else if (strstr(line, ":cpu,") || strstr(line, "cpu:/")) {
      quota = tighter(quota, brisk_host_cgroup_quota("/sys/fs/cgroup/cpu", group));
    }
  }
  (void)fclose(file);
  return quota;
}

int brisk_host_processor_count(void) {
  int count = (int)brisk_max(1, sysconf(_SC_NPROCESSORS_ONLN));
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return tighter(count, own_cgroup_quota());
}
