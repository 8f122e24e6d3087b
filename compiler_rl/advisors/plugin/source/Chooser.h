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

  /// Asks the network about each step, and notes the answers on \p F, where the
  /// back end finds them. False if it takes none.
  bool choose(llvm::Function &F) const;

  /// Null for a function that is made as usual.
  const Recipe *of(const llvm::Function &F) const;

  const Recipe &everyStep() const { return Every; }

private:
  Network Net;
  /// By the feature that is 1 when the network is asked about them.
  std::map<std::string, std::vector<std::string>> Steps;
  Recipe Every;
  mutable std::mutex Lock; ///< ThinLTO's jobs share the map below.
  mutable std::map<std::string, Recipe> ByAnswers;
};

} // namespace compiler_rl

#endif
