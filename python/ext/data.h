// What the binding's files for the input pipeline share.
#ifndef BRISK_PYTHON_DATA_H_
#define BRISK_PYTHON_DATA_H_

#include "binding.h"
#include "data/loader.h"

extern PyMethodDef data_record_functions[];

// What a load borrows from Python, which stays as it is while the GIL is free. Start from {0}.
typedef struct {
  brisk_load_t load;
  brisk_recipe_t recipe;
  brisk_sample_t* samples;
  brisk_effect_t* effects;
  brisk_report_t* reports;
  Py_buffer* views;
  Py_ssize_t view_count;
} data_loan_t;

// A converter for "O&", to a brisk_reading_t.
int to_reading(PyObject* settings, void* reading);

// Each gives false with an exception. The samples come first, and make room for their reports.
bool borrow_samples(data_loan_t* loan, PyObject* samples, PyObject* rows);
bool borrow_recipe(data_loan_t* loan, PyObject* recipe);

void return_data_loan(data_loan_t* loan);

#endif  // BRISK_PYTHON_DATA_H_
