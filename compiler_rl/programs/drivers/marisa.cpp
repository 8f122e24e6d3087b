// Builds tries of numbered words in several layouts, and searches them in every
// way.
#include <marisa/stdio.h>
#include <marisa/trie.h>

#include <cstdio>

#include "opaque.h"

static void search(const marisa::Trie &trie) {
  marisa::Agent agent;
  agent.set_query(OPAQUE("tree/49/7"));
  bool found = trie.lookup(agent);
  std::printf("%d %u\n", found, unsigned(agent.key().id()));
  agent.set_query(trie.num_keys() / 2);
  trie.reverse_lookup(agent);
  std::printf("%.*s\n", int(agent.key().length()), agent.key().ptr());
  unsigned prefixes = 0, completions = 0;
  for (agent.set_query(OPAQUE("tree/49/70707"));
       trie.common_prefix_search(agent);)
    prefixes += agent.key().length();
  for (agent.set_query(OPAQUE("trie/1")); trie.predictive_search(agent);)
    completions += agent.key().id();
  std::printf("%u %u %u %u\n", prefixes, completions,
              unsigned(trie.num_nodes()), unsigned(trie.io_size()));
}

int main() {
  const char *const stems[] = {"trie", "tree", "treetop", "try"};
  const int layouts[] = {1 | MARISA_TEXT_TAIL | MARISA_LABEL_ORDER,
                         3 | MARISA_BINARY_TAIL | MARISA_WEIGHT_ORDER,
                         5 | MARISA_TINY_CACHE};
  for (int layout : layouts) {
    marisa::Keyset keys;
    for (int n = 0; n < 1500; ++n) {
      char key[40];
      int length =
          std::sprintf(key, "%s/%d/%d", stems[n / 7 % 4], n * n % 311, n);
      keys.push_back(OPAQUE(key), length, OPAQUE(1 + n % 5));
    }
    marisa::Trie trie;
    trie.build(keys, OPAQUE(layout));
    search(trie);
#ifdef __linux__
    static char image[1 << 16] __attribute__((aligned(8)));
    std::FILE *file = fmemopen(image, sizeof image, "w+");
    marisa::fwrite(file, trie);
    std::rewind(file);
    marisa::Trie copy, mapped;
    marisa::fread(file, &copy);
    std::fclose(file);
    search(copy);
    mapped.map(OPAQUE(image), trie.io_size());
    search(mapped);
    try {
      mapped.map(OPAQUE(image + 8), OPAQUE(100));
    } catch (const marisa::Exception &error) {
      std::printf("error %d\n", error.error_code());
    }
#endif
  }
}
