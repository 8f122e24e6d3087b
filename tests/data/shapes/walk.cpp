#include "shapes.h"

static Point inside(Point point) { return {clamp(point.x, 0L, 500L), clamp(point.y, 0L, 500L)}; }

long walk_length(unsigned seed) {
  Random random(seed);
  Stack<Point, 64> path;
  Point here;
  for (int i = 0; i < 100; ++i) {
    here = inside(here + random.point() - random.point());
    path.push(here);
  }
  sort(path);
  long length = 0;
  Point last = inside(path.pop());
  path.each([&](Point point) {
    length += (point - last).norm();
    last = point;
  });
  return length;
}
