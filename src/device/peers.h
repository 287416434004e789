// Several processes that run the same programs in step, each as one replica.
#ifndef BRISK_DEVICE_PEERS_H_
#define BRISK_DEVICE_PEERS_H_

#include <stddef.h>

#include "brisk/status.h"
#include "brisk/types.h"

typedef struct brisk_peers brisk_peers_t;

// Each function returns once every process has called it, and gives them all the same bits.
struct brisk_peers {
  int rank;
  int count;
  // `dtype` is one that BRISK_OP_ALL_SUM takes.
  brisk_status_t (*sum)(const brisk_peers_t* peers, brisk_dtype_t dtype, const void* terms,
                        void* sums, int64_t length);
  // `all` has room for `bytes` from each process.
  brisk_status_t (*gather)(const brisk_peers_t* peers, const void* own, void* all, size_t bytes);
};

#endif  // BRISK_DEVICE_PEERS_H_
