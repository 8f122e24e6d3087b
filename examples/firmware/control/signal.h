// Fixed-point arithmetic and filters.
#pragma once
#include <stdint.h>

class Fixed {
 public:
  constexpr Fixed() = default;
  static constexpr Fixed ratio(int32_t above, int32_t below) { return Fixed(above * 4096 / below); }
  static constexpr Fixed whole(int32_t value) { return ratio(value, 1); }
  int32_t rounded() const { return (raw_ + 2048) >> 12; }

  friend Fixed operator+(Fixed a, Fixed b) { return saturated(int64_t{a.raw_} + b.raw_); }
  friend Fixed operator-(Fixed a, Fixed b) { return saturated(int64_t{a.raw_} - b.raw_); }
  friend Fixed operator*(Fixed a, Fixed b) { return saturated(int64_t{a.raw_} * b.raw_ >> 12); }
  friend bool operator<(Fixed a, Fixed b) { return a.raw_ < b.raw_; }

 private:
  explicit constexpr Fixed(int32_t raw) : raw_(raw) {}
  static Fixed saturated(int64_t raw) {
    return Fixed(raw > INT32_MAX ? INT32_MAX : raw < INT32_MIN ? INT32_MIN : int32_t(raw));
  }
  int32_t raw_ = 0;
};

template <class T>
T clamp(T value, T low, T high) {
  return value < low ? low : high < value ? high : value;
}

template <class T, unsigned N>
class Ring {
 public:
  void push(T value) { values_[next_++ % N] = value; }
  T ago(unsigned steps) const { return values_[(next_ + N - 1 - steps) % N]; }

 private:
  T values_[N] = {};
  unsigned next_ = 0;
};

class Filter {
 public:
  virtual Fixed apply(Fixed sample) = 0;
};

class Median final : public Filter {
 public:
  Fixed apply(Fixed sample) override {
    history_.push(sample);
    Fixed a = history_.ago(1), b = history_.ago(2);
    return a < b ? clamp(sample, a, b) : clamp(sample, b, a);
  }

 private:
  Ring<Fixed, 4> history_;
};

template <unsigned N>
class Average final : public Filter {
 public:
  Fixed apply(Fixed sample) override {
    sum_ = sum_ + sample - history_.ago(N - 1);
    history_.push(sample);
    return sum_ * Fixed::ratio(1, N);
  }

 private:
  Ring<Fixed, N> history_;
  Fixed sum_;
};
