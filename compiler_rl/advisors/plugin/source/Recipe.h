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
  /// Passes of the back end, and whether each runs. A later entry wins.
  using Verdicts = std::vector<std::pair<std::string, bool>>;

  /// False if \p Step is not well formed.
  bool add(llvm::StringRef Step);
  bool steersBackend() const { return !Runs.empty() || !Options.empty(); }

  std::optional<bool> MinSize;     ///< Whether it is made as for -Oz or -Os.
  std::vector<std::string> Passes; ///< To run when the optimiser has finished.
  Verdicts Runs;
  std::vector<std::pair<std::string, std::string>> Options;
  std::vector<uint64_t> Orders; ///< Each adds a formula to the priorities.
  std::vector<uint64_t> Tweaks; ///< Each moves a few ranges to an end.
};

class Chooser;

class Recipes {
public:
  /// Reads the setting `recipes`. On a mistake it tells \p Where, and is false.
  bool read(const llvm::json::Value &Setting, llvm::json::Path Where);

  /// The same for the setting `exemption`.
  bool readExemption(const llvm::json::Value &Setting, llvm::json::Path Where);

  /// The functions that pass \p Test are made as usual, whatever is listed.
  void spare(std::function<bool(const llvm::Function &)> Test) {
    IsSpared = std::move(Test);
  }

  /// A function that is not listed gets what \p Source has chosen for it.
  void fallBackOn(const Chooser &Source) { Unlisted = &Source; }

  bool empty() const {
    return ByFunction.empty() && Exempt.empty() && !Unlisted;
  }
  std::vector<const Recipe *> all() const;
  /// Null for a function that is made as usual.
  const Recipe *of(const llvm::Function &F) const;
  /// The steps that undo the whole-build options, if \p F is exempt from them.
  const Recipe *exemptionOf(const llvm::Function &F) const;

  /// Runs the steps that change the IR.
  void runPasses(llvm::Module &M, llvm::PassBuilder &Builder,
                 llvm::FunctionAnalysisManager &FAM) const;

private:
  llvm::StringMap<Recipe> ByFunction;
  std::vector<std::string> Exempt;
  Recipe Undoing;
  const Chooser *Unlisted = nullptr;
  std::function<bool(const llvm::Function &)> IsSpared;
};

} // namespace compiler_rl

#endif
