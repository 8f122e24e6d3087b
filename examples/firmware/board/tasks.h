// Tasks that take turns, each on a stack of its own.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  uint32_t *saved;  // Its stack pointer while it waits. Null once it has ended.
  __attribute__((aligned(8))) uint32_t stack[1024];
} Task;

void task_start(Task *task, void (*body)(void));
int task_resume(Task *task);  // Runs it until it yields. Returns 0 if it has ended.
void task_yield(void);
int task_stayed_in_its_stack(const Task *task);

#ifdef __cplusplus
}
#endif
