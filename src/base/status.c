#include "base/status.h"

#include <stdarg.h>

#include "base/allocator.h"
#include "base/text.h"

struct brisk_failure {
  brisk_code_t code;
  char* message;
};

static char no_memory_message[] = "out of memory";
static struct brisk_failure no_memory = {BRISK_CODE_OUT_OF_MEMORY, no_memory_message};

static brisk_status_t status_from_text(brisk_code_t code, brisk_text_t* text) {
  char* message = brisk_text_finish(text);
  brisk_status_t status = message ? brisk_allocate(1, sizeof *status) : NULL;
  if (!status) {
    brisk_free(message);
    return &no_memory;
  }
  *status = (struct brisk_failure){code, message};
  return status;
}

brisk_status_t brisk_fail(brisk_code_t code, const char* format, ...) {
  brisk_text_t text = {0};
  va_list arguments;
  va_start(arguments, format);
  brisk_text_append_list(&text, format, arguments);
  va_end(arguments);
  return status_from_text(code, &text);
}

brisk_status_t brisk_status_prefix(brisk_status_t status, const char* format, ...) {
  if (!status) return BRISK_OK;
  brisk_text_t text = {0};
  va_list arguments;
  va_start(arguments, format);
  brisk_text_append_list(&text, format, arguments);
  va_end(arguments);
  brisk_text_append(&text, ": %s", status->message);
  brisk_code_t code = status->code;
  brisk_status_free(status);
  return status_from_text(code, &text);
}

brisk_status_t brisk_out_of_memory(const char* purpose) {
  return brisk_fail(BRISK_CODE_OUT_OF_MEMORY, "out of memory for %s", purpose);
}

brisk_code_t brisk_status_code(brisk_status_t status) {
  return status ? status->code : BRISK_CODE_OK;
}

const char* brisk_status_message(brisk_status_t status) { return status ? status->message : "ok"; }

void brisk_status_free(brisk_status_t status) {
  if (!status || status == &no_memory) return;
  brisk_free(status->message);
  brisk_free(status);
}
