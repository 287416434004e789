#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "base/allocator.h"

enum { FIRST_BLOCK = 1 << 10, LARGEST_BLOCK = 1 << 18 };

typedef struct brisk_arena_block {
  struct brisk_arena_block* older;
  size_t used;
  size_t capacity;
  alignas(max_align_t) char data[];
} block_t;

void* brisk_arena_allocate(brisk_arena_t* arena, size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
  bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

  block_t* block = arena->newest;
  if (!block || block->capacity - block->used < bytes) {
    size_t capacity = block ? 2 * block->capacity : FIRST_BLOCK;
    if (capacity > LARGEST_BLOCK) capacity = LARGEST_BLOCK;
    if (capacity < bytes) capacity = bytes;
    block = brisk_allocate(1, sizeof *block + capacity);
    if (!block) return NULL;
    block->older = arena->newest;
    block->capacity = capacity;
    arena->newest = block;
  }
  void* memory = block->data + block->used;
  block->used += bytes;
  return memory;
}

void* brisk_arena_copy(brisk_arena_t* arena, const void* items, size_t count, size_t size) {
  void* copy = brisk_arena_allocate(arena, count, size);
  if (copy && count) memcpy(copy, items, count * size);
  return copy;
}

void brisk_arena_release(brisk_arena_t* arena) {
  while (arena->newest) {
    block_t* block = arena->newest;
    arena->newest = block->older;
    brisk_free(block);
  }
}
