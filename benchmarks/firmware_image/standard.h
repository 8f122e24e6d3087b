// The little of the C++ library that Box2D uses.
#pragma once
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

inline void *operator new(size_t, void *place) noexcept { return place; }

namespace std {

using ::memcpy;
inline float sqrt(float x) { return sqrtf(x); }
inline float atan2(float y, float x) { return atan2f(y, x); }

template <class T>
struct numeric_limits {
  static constexpr T infinity() { return __builtin_inf(); }
};

template <class T, class Less>
void sort(T *first, T *last, Less less) {
  for (T *next = first; next != last; ++next) {
    T value = *next, *hole = next;
    for (; hole != first && less(value, hole[-1]); --hole) *hole = hole[-1];
    *hole = value;
  }
}

}  // namespace std
