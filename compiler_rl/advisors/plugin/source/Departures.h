// Where a module may have left the course of the plain build, as far as that
// can be told without making the plain build.

#ifndef COMPILER_RL_DEPARTURES_H
#define COMPILER_RL_DEPARTURES_H

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/InstrTypes.h"
#include <set>
#include <string>
#include <tuple>

namespace compiler_rl {

class Departures {
public:
  /// The symbols of caller and callee, and whether the call was inlined.
  using Site = std::tuple<std::string, std::string, bool>;

  /// Whether the heuristic sees at \p Call what it sees in the plain build.
  bool isUndisturbed(const llvm::CallBase &Call) const;

  /// Notes an answer that is known to be the plain build's.
  void notePlain(const llvm::CallBase &Call, bool Answer);
  /// Notes any other. \p WasShared says that the callee once had several uses.
  void note(const llvm::CallBase &Call, bool Answer, bool OfHeuristic,
            bool WasShared);

  const std::set<Site> &sites() const { return Sites; }

private:
  void recountCalleesOf(const llvm::Function &F);

  std::set<Site> Sites;
  /// The functions whose bodies may differ from the plain build's.
  llvm::StringSet<> Touched;
  /// The local functions that may have lost a call to a departure.
  llvm::StringSet<> Recounted;
};

} // namespace compiler_rl

#endif
