#include "base/text.h"

#include <stdio.h>

#include "base/allocator.h"

void brisk_text_append_list(brisk_text_t* text, const char* format, va_list arguments) {
  if (text->failed) return;
  va_list measured;
  va_copy(measured, arguments);
  int added = vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  char* data =
      added < 0 ? NULL : brisk_grow(text->data, &text->capacity, text->length + added + 1, 1);
  if (!data) {
    text->failed = true;
    return;
  }
  text->data = data;
  text->length += vsnprintf(data + text->length, text->capacity - text->length, format, arguments);
}

void brisk_text_append(brisk_text_t* text, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  brisk_text_append_list(text, format, arguments);
  va_end(arguments);
}

char* brisk_text_finish(brisk_text_t* text) {
  if (!text->data) brisk_text_append(text, "%s", "");
  char* data = text->data;
  if (text->failed) {
    brisk_free(data);
    data = NULL;
  }
  *text = (brisk_text_t){0};
  return data;
}
