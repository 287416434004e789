#ifndef BRISK_CPU_KERNELS_LANES_MACHINE_H_
#define BRISK_CPU_KERNELS_LANES_MACHINE_H_

#include "cpu/kernels/lanes.h"
#include "cpu/kernels/vector.h"

void ISA_SYMBOL(brisk_machine_run)(const brisk_instruction_t* program, const brisk_slot_t* slots,
                                   int64_t count, int64_t columns);

#endif  // BRISK_CPU_KERNELS_LANES_MACHINE_H_
