// How to make the code of one function: docs/tune.md describes the steps.

#ifndef COMPILER_RL_RECIPE_H
#define COMPILER_RL_RECIPE_H

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Function.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/JSON.h"
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace compiler_rl {

/// Stored results name these seeds, so what they stand for must never change.
struct Recipe {
  std::vector<std::string> Passes; ///< To run when the optimiser has finished.
  std::optional<uint64_t> Order;   ///< Draws a formula for the priorities.
  std::vector<uint64_t> Tweaks;    ///< Each moves a few ranges to an end.
};

class Recipes {
public:
  /// Reads the setting `recipes`. On a mistake it tells \p Where, and is false.
  bool read(const llvm::json::Value &Setting, llvm::json::Path Where);

  /// The functions that pass \p Test are made as usual, whatever is listed.
  void spare(std::function<bool(const llvm::Function &)> Test) {
    IsSpared = std::move(Test);
  }

  bool empty() const { return ByFunction.empty(); }
  /// Null for a function that is made as usual.
  const Recipe *of(const llvm::Function &F) const;

  /// Has the recipes' passes run in the pipelines that end in machine code.
  void addPasses(llvm::PassBuilder &Builder) const;

private:
  llvm::StringMap<Recipe> ByFunction;
  std::function<bool(const llvm::Function &)> IsSpared;
};

} // namespace compiler_rl

#endif
