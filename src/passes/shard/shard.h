// Data parallelism: one graph for each replica to run on its share of a batch, which gives all of
// them the results that one device would have had for the whole batch.
#ifndef BRISK_PASSES_SHARD_SHARD_H_
#define BRISK_PASSES_SHARD_SHARD_H_

#include "base/integers.h"
#include "ir/graph.h"

typedef struct {
  int replicas;
  int64_t rows;  // of the whole batch
  // One for each parameter: whether its first axis is those rows. Such a one is never updated.
  const bool* is_batch;
  // Whether the batch's parameters keep their types, though a replica reads only its share of
  // them. Otherwise they shrink to the share.
  bool takes_whole_batch;
  // Sums that are ready at the same time cross between the replicas together, up to this size.
  size_t bucket_bytes;
} brisk_sharding_t;

// Replica r has this many rows, from r times as many on. Those past the end of the batch may hold
// anything, and count for nothing.
static inline int64_t brisk_share_rows(int64_t rows, int replicas) {
  return brisk_ceil_div(rows, replicas);
}

// `source` is simplified. The outputs and updates are whole on every replica, and a check fails on
// all or on none.
BRISK_MUST_USE brisk_status_t brisk_graph_shard(const brisk_graph_t* source,
                                                const brisk_sharding_t* sharding,
                                                brisk_graph_t** result);

#endif  // BRISK_PASSES_SHARD_SHARD_H_
