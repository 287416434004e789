// The frame of a TFRecord: a length and its CRC, then the data and its CRC.
#ifndef BRISK_DATA_RECORDS_RECORD_H_
#define BRISK_DATA_RECORDS_RECORD_H_

#include "data/bytes.h"

enum { BRISK_RECORD_HEADER = 12, BRISK_RECORD_FOOTER = 4 };

// The size, with its frame, of the record that starts here. Only the header is read.
BRISK_MUST_USE brisk_status_t brisk_record_size(brisk_bytes_t header, int64_t* size);

// The data of one whole record, once both CRCs are found right.
BRISK_MUST_USE brisk_status_t brisk_record_open(brisk_bytes_t record, brisk_bytes_t* data);

#endif  // BRISK_DATA_RECORDS_RECORD_H_
