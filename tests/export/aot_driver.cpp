// Runs a compiled policy the way LLVM's ReleaseModeModelRunner does.
//
//   aot_driver DECISION BYTES [FEATURE BYTES]... < observations > decisions
//
// Models.h includes the generated headers; MODELS lists their classes. The model that has the
// named decision is the one that runs.

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "Models.h"

struct Feed {
  void *Buffer;
  size_t Bytes;
};

template <class Model> bool serve(int Argc, char **Argv) {
  auto Compiled = std::make_unique<Model>();
  const int Result = Compiled->LookupResultIndex(std::string("fetch_") + Argv[1]);
  if (Result < 0)
    return false;
  std::vector<Feed> Feeds;
  for (int I = 3; I + 1 < Argc; I += 2) {
    const int Index = Compiled->LookupArgIndex(std::string("feed_") + Argv[I]);
    const size_t Bytes = std::strtoul(Argv[I + 1], nullptr, 10);
    // LLVM would go on with a buffer of its own, and the model would never see the feature.
    if (Index < 0 || size_t(Compiled->arg_size(Index)) != Bytes) {
      std::fprintf(stderr, "no feed of %zu bytes for %s\n", Bytes, Argv[I]);
      return false;
    }
    Feeds.push_back({Compiled->arg_data(Index), Bytes});
  }
  while (true) {
    for (const Feed &Each : Feeds)
      if (std::fread(Each.Buffer, Each.Bytes, 1, stdin) != 1)
        return true;
    if (!Compiled->Run())
      return false;
    std::fwrite(Compiled->result_data(Result), std::strtoul(Argv[2], nullptr, 10), 1, stdout);
  }
}

template <class... Models> bool serveOneOf(int Argc, char **Argv) {
  return (serve<Models>(Argc, Argv) || ...);
}

int main(int Argc, char **Argv) { return Argc > 3 && serveOneOf<MODELS>(Argc, Argv) ? 0 : 1; }
