// A network that gives each function its recipe.

#ifndef COMPILER_RL_CHOOSER_H
#define COMPILER_RL_CHOOSER_H

#include "Network.h"
#include "Recipe.h"
#include <map>
#include <mutex>

namespace compiler_rl {

class Chooser {
public:
  /// Reads the setting `chooser`. On a mistake it tells \p Where, and is false.
  bool read(const llvm::json::Value &Setting, llvm::json::Path Where);

  /// Asks the network about each step, and notes the answers on each of
  /// \p Functions, where the back end finds them. \p All falls back on this.
  /// They get a round of trials for each time that their code fits into
  /// \p Allowance, and otherwise only the closest calls are tried.
  void choose(llvm::ArrayRef<llvm::Function *> Functions, const Recipes &All,
              int64_t Allowance) const;

  /// Null for a function that is made as usual.
  const Recipe *of(const llvm::Function &F) const;

  const Recipe &everyStep() const { return Every; }

private:
  struct Guess {
    std::string Answers;           ///< A digit for each step.
    std::vector<size_t> Doubtful;  ///< The steps worth a trial, the best first.
    std::vector<size_t> Plausible; ///< Those that rounds of trials take.
  };

  Guess guess(llvm::Function &F) const;

  Network Net;
  /// With it, a score is minus the logarithm of the bytes that its answer is
  /// expected to lose. A step is tried if that is this share of the function.
  std::optional<double> LeastDoubt;
  /// By the feature that is 1 when the network is asked about them.
  std::map<std::string, std::vector<std::string>> Steps;
  Recipe Every;
  mutable std::mutex Lock; ///< ThinLTO's jobs share the map below.
  mutable std::map<std::string, Recipe> ByAnswers;
};

} // namespace compiler_rl

#endif
