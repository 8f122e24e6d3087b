// Brings two simulated motors up to speed, each in a task of its own, and checks how that went.
#include <stdio.h>

#include "board/tasks.h"
#include "control/controller.h"
#include "control/journal.h"

namespace {

class Motor {
 public:
  Fixed drive(Fixed duty) {
    speed_ = speed_ + (duty * Fixed::whole(40) - speed_) * Fixed::ratio(1, 16);
    noise_ = noise_ * 1664525 + 1013904223;
    return speed_ + Fixed::whole(int32_t(noise_ >> 28) - 8);
  }

 private:
  Fixed speed_;
  uint32_t noise_ = 1;
};

int misses;

void run(const char *name, Filter &sensor, int32_t target) {
  Controller controller(sensor, Fixed::ratio(1, 32), Fixed::ratio(1, 400), Fixed::ratio(1, 100));
  Motor motor;
  Fixed speed;
  for (int tick = 1; tick <= 120; ++tick) {
    speed = motor.drive(controller.step(Fixed::whole(target), speed));
    journal_append(speed.rounded());
    if (tick % 40 == 0) printf("%s, tick %d: %d rpm\n", name, tick, int(speed.rounded()));
    task_yield();
  }
  misses += speed.rounded() < target * 9 / 10 || speed.rounded() > target * 11 / 10;
}

Median median;
Average<4> average;
Task spindle, fan;

void spindle_task() { run("spindle", median, 3000); }
void fan_task() { run("fan", average, 1200); }

}  // namespace

extern "C" void __cxa_pure_virtual() { __builtin_trap(); }

int main() {
  task_start(&spindle, spindle_task);
  task_start(&fan, fan_task);
  for (int running = 1; running;) {
    running = task_resume(&spindle);
    running |= task_resume(&fan);
  }
  journal_close();
  printf("journal %08x, written from %s\n", unsigned(journal_checksum()),
         journal_was_written_from_ram() ? "RAM" : "FLASH");
  bool is_sound = !misses && journal_was_written_from_ram() && task_stayed_in_its_stack(&spindle) &&
                  task_stayed_in_its_stack(&fan);
  printf("self-check %s\n", is_sound ? "passed" : "FAILED");
  return !is_sound;
}
