// Brings two simulated motors up to speed, and prints how that went.
#include <stdio.h>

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

void run(const char *name, Filter &sensor, int32_t target) {
  Controller controller(sensor, Fixed::ratio(1, 32), Fixed::ratio(1, 400), Fixed::ratio(1, 100));
  Motor motor;
  Fixed speed;
  for (int tick = 1; tick <= 120; ++tick) {
    speed = motor.drive(controller.step(Fixed::whole(target), speed));
    journal_append(speed.rounded());
    if (tick % 40 == 0) printf("%s, tick %d: %d rpm\n", name, tick, int(speed.rounded()));
  }
}

Median median;
Average<4> average;

}  // namespace

extern "C" void __cxa_pure_virtual() { __builtin_trap(); }

int main() {
  run("spindle", median, 3000);
  run("fan", average, 1200);
  journal_close();
  printf("journal %08x, written from %s\n", unsigned(journal_checksum()),
         journal_was_written_from_ram() ? "RAM" : "FLASH");
}
