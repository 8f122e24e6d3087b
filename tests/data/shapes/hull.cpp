#include "shapes.h"

using Points = Stack<Point, 64>;

static bool turns_left(Points &chain, Point next) {
  Point a = chain.at(chain.size() - 2), b = chain.at(chain.size() - 1);
  return (b - a).cross(next - a) > 0;
}

static long half_area(Points &points, bool forwards) {
  Points chain;
  for (int i = 0; i < points.size(); ++i) {
    Point next = points.at(forwards ? i : points.size() - 1 - i);
    while (chain.size() > 1 && !turns_left(chain, next)) chain.pop();
    chain.push(next);
  }
  long area = 0;
  for (int i = 1; i < chain.size(); ++i) area += chain.at(i - 1).cross(chain.at(i));
  return area;
}

long hull_area(unsigned seed) {
  Random random(seed);
  Points points;
  while (!points.full()) points.push(random.point());
  sort(points);
  return (half_area(points, true) + half_area(points, false)) / 2;
}
