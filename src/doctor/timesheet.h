// Where the time of all runs in this process has gone. Any thread may add to it or read it.
#ifndef BRISK_DOCTOR_TIMESHEET_H_
#define BRISK_DOCTOR_TIMESHEET_H_

typedef enum {
  BRISK_TIME_RUNNING,   // in the step loop, which includes the other two
  BRISK_TIME_TRANSFER,  // gathering batches, and sending them to the chips
  BRISK_TIME_ALL_REDUCE,
  BRISK_TIME_KINDS,
} brisk_time_kind_t;

void brisk_timesheet_add(brisk_time_kind_t kind, double seconds);
double brisk_timesheet_seconds(brisk_time_kind_t kind);

#endif  // BRISK_DOCTOR_TIMESHEET_H_
