// A small program with templates shared between modules, for tests against real clang.
#pragma once

extern "C" int printf(const char *, ...);

template <class T, int N> class Stack {
  T items[N];
  int count = 0;

public:
  bool empty() const { return count == 0; }
  bool full() const { return count == N; }
  int size() const { return count; }
  T &at(int index) { return items[index < 0 ? 0 : index >= count ? count - 1 : index]; }
  void push(const T &item) {
    if (full()) {
      for (int i = 1; i < N; ++i) items[i - 1] = items[i];
      --count;
    }
    items[count++] = item;
  }
  T pop() { return empty() ? T() : items[--count]; }
  template <class F> void each(F visit) {
    for (int i = 0; i < size(); ++i) visit(at(i));
  }
};

template <class T> T larger(T a, T b) { return a < b ? b : a; }
template <class T> T smaller(T a, T b) { return a < b ? a : b; }
template <class T> T clamp(T x, T low, T high) { return larger(low, smaller(x, high)); }
template <class T> void exchange(T &a, T &b) {
  T kept = a;
  a = b;
  b = kept;
}

template <class T, int N> void sort(Stack<T, N> &stack) {
  for (int i = 1; i < stack.size(); ++i)
    for (int j = i; j > 0 && stack.at(j) < stack.at(j - 1); --j)
      exchange(stack.at(j), stack.at(j - 1));
}

struct Point {
  long x = 0, y = 0;
  Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  long cross(Point other) const { return x * other.y - y * other.x; }
  long norm() const { return x * x + y * y; }
  bool operator<(Point other) const { return x != other.x ? x < other.x : y < other.y; }
};

class Random {
  unsigned state;

public:
  explicit Random(unsigned seed) : state(seed) {}
  unsigned next() { return state = state * 1664525u + 1013904223u; }
  int below(int limit) { return int(next() >> 8) % limit; }
  Point point() { return {below(200), below(200)}; }
};

long hull_area(unsigned seed);
long median_gap(unsigned seed);
long walk_length(unsigned seed);
