// Every allocation in libbrisk goes through here, so a test can make any one of them fail.
// Each function gives NULL on failure, an overflowing size included, and never for a size of 0.
#ifndef BRISK_BASE_ALLOCATOR_H_
#define BRISK_BASE_ALLOCATOR_H_

#include <stddef.h>
#include <stdint.h>

// A cache line, and the widest vector.
enum { BRISK_ALIGNMENT = 64 };

static inline size_t brisk_align(size_t bytes) {
  return (bytes + BRISK_ALIGNMENT - 1) & ~(size_t)(BRISK_ALIGNMENT - 1);
}

// Zeroed.
void* brisk_allocate(size_t count, size_t size);

// For tensor data: aligned to BRISK_ALIGNMENT, and not cleared.
void* brisk_allocate_aligned(size_t bytes);

// Makes room for `count` items, by doubling. On failure `items` stays valid.
void* brisk_grow(void* items, size_t* capacity, size_t count, size_t size);

void brisk_free(void* memory);

// For tests: lets `successes` allocations through and fails the next one. -1 turns this off.
// Returns what was left of the previous countdown, which is negative once it has struck.
int64_t brisk_allocator_fail_after(int64_t successes);

#endif  // BRISK_BASE_ALLOCATOR_H_
