#include "tasks.h"

enum { PAINT = 0x5AFE57AC, SAVED_WORDS = 16 + 10 };  // s16-s31, and then r3-r11 and lr.

static Task *current;
static uint32_t *scheduler;

// The compiler cannot see this use the parameters, so it must not change them.
__attribute__((naked, noinline, used)) void task_switch(__attribute__((unused)) uint32_t **from,
                                                        __attribute__((unused)) uint32_t *to) {
  __asm__(
      "push {r3-r11, lr}\n vpush {s16-s31}\n mov r2, sp\n str r2, [r0]\n"
      "mov sp, r1\n vpop {s16-s31}\n pop {r3-r11, pc}");
}

static void (*starting)(void);

static void enter(void) {
  void (*body)(void) = starting;
  task_yield();
  body();
  uint32_t *unused;
  current->saved = 0;
  task_switch(&unused, scheduler);
}

void task_start(Task *task, void (*body)(void)) {
  task->stack[0] = PAINT;
  task->saved = task->stack + sizeof task->stack / sizeof *task->stack - SAVED_WORDS;
  task->saved[SAVED_WORDS - 1] = (uintptr_t)enter;
  starting = body;
  task_resume(task);
}

int task_resume(Task *task) {
  current = task;
  if (task->saved) task_switch(&scheduler, task->saved);
  return task->saved != 0;
}

void task_yield(void) { task_switch(&current->saved, scheduler); }

int task_stayed_in_its_stack(const Task *task) { return task->stack[0] == PAINT; }
