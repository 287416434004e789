// What this machine offers, and the little that is specific to its processor.
#ifndef BRISK_BASE_HOST_H_
#define BRISK_BASE_HOST_H_

#include <stdbool.h>
#include <stdint.h>

bool brisk_host_has_avx2(void);    // with FMA
bool brisk_host_has_avx512(void);  // F, BW, DQ and VL

// The processors that this process may keep busy: its affinity mask, capped by cgroup quotas.
int brisk_host_processor_count(void);

// The tightest CPU quota from the cgroup `group` up to the hierarchy's `mount`, in whole
// processors, or 0 if there is none. Reads both cgroup versions.
int brisk_host_cgroup_quota(const char* mount, const char* group);

// The bytes that this process can still take without being refused or killed: free memory and
// swap, capped by cgroup and resource limits. INT64_MAX where the system does not say.
int64_t brisk_host_available_memory(void);

// The same for the cgroups from `group` up to `mount` alone. Their file cache counts as available.
int64_t brisk_host_cgroup_memory(const char* mount, const char* group);

// Makes the calling thread treat denormals as zero: on many processors each one costs a hundred
// cycles, and decaying optimizer state is full of them. Returns the mode to restore.
uint64_t brisk_host_flush_denormals(void);
void brisk_host_restore_float_mode(uint64_t mode);

// One turn of a spin-wait.
static inline void brisk_host_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

#endif  // BRISK_BASE_HOST_H_
