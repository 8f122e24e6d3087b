// What the heuristic does with a module when no policy interferes.

#ifndef COMPILER_RL_DEFAULTBUILD_H
#define COMPILER_RL_DEFAULTBUILD_H

#include "Diagnostics.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Passes/PassBuilder.h"
#include <optional>
#include <vector>

namespace compiler_rl {

/// The inliner that an advisor is made for, in enough detail to run it again.
struct Inliner {
  llvm::PassBuilder &Builder;
  /// Absent if no passes run between its decisions, as in full LTO.
  std::optional<llvm::OptimizationLevel> Level;
  llvm::InlineParams Params;
  llvm::InlineContext Context;
};

inline bool isBeforeLink(llvm::ThinOrFullLTOPhase Phase) {
  return Phase == llvm::ThinOrFullLTOPhase::ThinLTOPreLink ||
         Phase == llvm::ThinOrFullLTOPhase::FullLTOPreLink;
}

inline bool isAtLink(llvm::ThinOrFullLTOPhase Phase) {
  return Phase == llvm::ThinOrFullLTOPhase::ThinLTOPostLink ||
         Phase == llvm::ThinOrFullLTOPhase::FullLTOPostLink;
}

/// Asking the heuristic in mid-build would not do: by then the policy may have
/// grown a helper, or given it more callers, so that it is no longer inlined.
class DefaultBuild {
public:
  DefaultBuild(const Inliner &How, Diagnostics &Report)
      : How(How), Report(Report) {}

  /// Keeps a copy of \p M, which is inlined when the first question comes.
  void keep(const llvm::Module &M);
  bool isKept() const { return IsKept; }

  /// The default's decision at a call between these two functions.
  bool inlines(llvm::StringRef Caller, llvm::StringRef Callee,
               size_t Occurrence);

  /// All that the code of \p Callee is inlined into, at any remove.
  llvm::StringSet<> hostsOf(llvm::StringRef Callee);

  void add(llvm::StringRef Caller, llvm::StringRef Callee, bool Inlined);

private:
  void runOnce();

  Inliner How;
  Diagnostics &Report;
  bool IsKept = false;
  std::string Bitcode, ModuleName; ///< Until it has run.
  llvm::StringMap<llvm::StringMap<std::vector<bool>>> ByCallerAndCallee;
  llvm::StringMap<llvm::StringSet<>> InlinedInto;
};

} // namespace compiler_rl

#endif
