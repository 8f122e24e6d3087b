#include "shapes.h"

int main() {
  Random random(7);
  Stack<long, 32> results;
  for (int round = 0; round < 4; ++round) {
    results.push(hull_area(random.next()));
    results.push(median_gap(random.next()));
    results.push(walk_length(random.next()));
  }
  sort(results);
  results.each([](long result) { printf("%ld\n", result); });
  return 0;
}
