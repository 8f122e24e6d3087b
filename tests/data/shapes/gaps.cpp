#include "shapes.h"

template <class T, int N> static T median(Stack<T, N> &values) {
  sort(values);
  return values.at(values.size() / 2);
}

long median_gap(unsigned seed) {
  Random random(seed);
  Stack<int, 32> values;
  for (int i = 0; i < 50; ++i) values.push(clamp(random.below(1000), 10, 900));
  int middle = median(values);
  Stack<long, 32> gaps;
  values.each([&](int value) { gaps.push(larger(value, middle) - smaller(value, middle)); });
  return median(gaps) + gaps.pop() + values.pop();
}
