// Merging like functions at an LTO link. docs/tune.md describes it.

#ifndef COMPILER_RL_MERGING_H
#define COMPILER_RL_MERGING_H

#include "Likeness.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

namespace compiler_rl {

class Merges {
public:
  /// Reads the setting `merges`. On a mistake it tells \p Where, and is false.
  bool read(const llvm::json::Value &Setting, llvm::json::Path Where);

  bool empty() const { return ByFunction.empty(); }

  /// A function that \p IsSpared is not merged, and its calls get no further
  /// arguments.
  void apply(llvm::Module &M,
             llvm::function_ref<bool(const llvm::Function &)> IsSpared) const;

  Leeway of(llvm::StringRef Symbol) const;

private:
  llvm::StringMap<Leeway> ByFunction; ///< The key `*` stands for all others.
};

} // namespace compiler_rl

#endif
