#include "control/controller.h"

static Fixed duty(Fixed value) { return clamp(value, Fixed(), Fixed::whole(100)); }

Controller::Controller(Filter &sensor, Fixed proportional, Fixed integral, Fixed derivative)
    : sensor_(sensor), proportional_(proportional), integral_(integral), derivative_(derivative) {}

Fixed Controller::step(Fixed target, Fixed measured) {
  errors_.push(target - sensor_.apply(measured));
  sum_ = duty(sum_ + integral_ * errors_.ago(0));
  Fixed slope = errors_.ago(0) - errors_.ago(1);
  return duty(proportional_ * errors_.ago(0) + sum_ + derivative_ * slope);
}

void Controller::retune(Fixed factor) {
  proportional_ = proportional_ * factor;
  integral_ = integral_ * factor;
  derivative_ = derivative_ * factor;
}
