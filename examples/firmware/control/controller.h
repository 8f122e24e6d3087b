#pragma once
#include "control/signal.h"

// A PID controller whose output is a duty cycle in percent.
class Controller {
 public:
  Controller(Filter &sensor, Fixed proportional, Fixed integral, Fixed derivative);
  Fixed step(Fixed target, Fixed measured);
  void retune(Fixed factor);  // Never called, so the linker drops it.

 private:
  Filter &sensor_;
  Fixed proportional_, integral_, derivative_, sum_;
  Ring<Fixed, 2> errors_;
};
