// Keeping a policy away from the call sites where inlining is a matter of
// safety. They get the answer of the default build. So code for RAM does not
// move to flash, and a helper that the default folds into RAM does not stay
// behind. docs/safety.md lists them.

#ifndef COMPILER_RL_GUARD_H
#define COMPILER_RL_GUARD_H

#include "DefaultBuild.h"
#include "Departures.h"
#include "Settings.h"
#include "llvm/ADT/StringSet.h"

namespace compiler_rl {

class Guard {
public:
  Guard(const Inliner &How, Diagnostics &Report, const Departures &Made)
      : Default(How, Report), Made(Made) {}

  /// Call it before any inlining. Until then, only sections are protected.
  void prepare(const llvm::Module &M, const Settings &Config,
               llvm::ThinOrFullLTOPhase Phase);

  /// Whether the module can come to a protected call under a policy.
  bool isActive() const { return Default.isKept(); }

  /// The same for all calls between two functions, and under every policy.
  bool isProtected(const llvm::CallBase &Call) const;

  /// The default build's answer at \p Call, which is protected.
  bool answer(const llvm::CallBase &Call, bool OfHeuristic);

  /// Whether the heuristic may inline \p Call, which no policy is asked about.
  bool permits(const llvm::CallBase &Call);

private:
  bool canMeetProtectedCall(const llvm::Function &F) const;
  void protectWhatSpeedInlines(const llvm::Module &M);

  llvm::StringSet<> Callers, Callees; ///< Protected in that role.
  llvm::StringMap<llvm::StringMap<size_t>> Answered;
  DefaultBuild Default;
  const Departures &Made;
};

} // namespace compiler_rl

#endif
