#include "pjrt/compile_options.h"

#include <stdint.h>
#include <string.h>

// Field numbers, from the outermost message inwards.
enum { OPTIONS_TUPLED_ARGUMENTS = 2, OPTIONS_BUILD = 3, OPTIONS_OVERRIDES = 7 };
enum { BUILD_DEVICE_ORDINAL = 1, BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum { ASSIGNMENT_REPLICAS = 1, ASSIGNMENT_COMPUTATIONS = 2, ASSIGNMENT_DEVICES = 3 };
enum { DEVICES_IDS = 1 };
enum { OVERRIDE_NAME = 1, OVERRIDE_VALUE = 2, VALUE_BOOL = 2 };

enum { WIRE_VARINT = 0, WIRE_LENGTH = 2 };

// A TPU has room for only so many separate arguments.
enum { MOST_LOOSE_TPU_ARGUMENTS = 2000 };

static void put_varint(brisk_proto_t* proto, uint64_t number) {
  for (; number >= 0x80; number >>= 7) proto->bytes[proto->length++] = (char)(number | 0x80);
  proto->bytes[proto->length++] = (char)number;
}

static void put_number(brisk_proto_t* proto, int field, int64_t number) {
  put_varint(proto, field << 3 | WIRE_VARINT);
  put_varint(proto, (uint64_t)number);
}

static void put_bytes(brisk_proto_t* proto, int field, const brisk_proto_t* inner) {
  put_varint(proto, field << 3 | WIRE_LENGTH);
  put_varint(proto, inner->length);
  memcpy(proto->bytes + proto->length, inner->bytes, inner->length);
  proto->length += inner->length;
}

// By default, XLA's maximum and minimum lose a NaN on the CPU.
static void keep_nans(brisk_proto_t* options) {
  brisk_proto_t name = {.bytes = "xla_cpu_enable_fast_min_max"};
  name.length = strlen(name.bytes);
  brisk_proto_t value = {0};
  put_number(&value, VALUE_BOOL, 0);
  brisk_proto_t entry = {0};
  put_bytes(&entry, OVERRIDE_NAME, &name);
  put_bytes(&entry, OVERRIDE_VALUE, &value);
  put_bytes(options, OPTIONS_OVERRIDES, &entry);
}

brisk_proto_t brisk_compile_options(const brisk_target_t* target, int argument_count) {
  int replicas = target->replicas;
  brisk_proto_t ids = {0};
  for (int i = 0; i < replicas; i++) put_varint(&ids, (uint32_t)target->chip_ids[i]);
  brisk_proto_t devices = {0};
  put_bytes(&devices, DEVICES_IDS, &ids);

  brisk_proto_t assignment = {0};
  put_number(&assignment, ASSIGNMENT_REPLICAS, replicas);
  put_number(&assignment, ASSIGNMENT_COMPUTATIONS, 1);
  put_bytes(&assignment, ASSIGNMENT_DEVICES, &devices);

  brisk_proto_t build = {0};
  put_number(&build, BUILD_DEVICE_ORDINAL, -1);
  put_number(&build, BUILD_REPLICAS, replicas);
  put_number(&build, BUILD_PARTITIONS, 1);
  put_bytes(&build, BUILD_ASSIGNMENT, &assignment);

  brisk_proto_t options = {0};
  put_number(&options, OPTIONS_TUPLED_ARGUMENTS,
             target->platform == BRISK_ON_TPU && argument_count >= MOST_LOOSE_TPU_ARGUMENTS);
  put_bytes(&options, OPTIONS_BUILD, &build);
  if (target->platform == BRISK_ON_HOST) keep_nans(&options);
  return options;
}
