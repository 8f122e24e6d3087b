// All that is decided about one module: who is asked, the guard, the records.

#ifndef COMPILER_RL_DECIDER_H
#define COMPILER_RL_DECIDER_H

#include "Actor.h"
#include "Diagnostics.h"
#include "Guard.h"
#include "IrFeatures.h"
#include "Records.h"
#include "Settings.h"

namespace compiler_rl {

class Decider {
public:
  Decider(llvm::Module &M, llvm::FunctionAnalysisManager &FAM,
          const Settings &Config, Diagnostics Errors, const Inliner &How,
          Departures &Made);
  Decider(const Decider &) = delete;
  Decider &operator=(const Decider &) = delete;
  /// Writes the records, or says what a tuned policy left to its network.
  ~Decider();

  struct Decision {
    bool Answer;
    bool *Inlined; ///< If not null, to be set when the inlining has happened.
    bool IsGuarded = false;
  };

  /// \p RunHeuristic is called at most once.
  Decision decide(llvm::CallBase &Call, Observation OfLlvm,
                  llvm::function_ref<bool()> RunHeuristic);

  /// Call it when the heuristic has decided alone. False overrules a yes.
  bool confirm(const llvm::CallBase &Call, bool OfHeuristic);
  /// Call it when LLVM has declined without asking anyone.
  void noteDeclined(const llvm::CallBase &Call,
                    llvm::function_ref<bool()> RunHeuristic);
  void noteMandatory(const llvm::CallBase &Call) { Made.notePlain(Call, true); }

  /// Call it after every inlining, whoever decided on it.
  void noteChange(llvm::Function &Caller) {
    if (FromIr)
      FromIr->noteChange(Caller);
  }

  /// Whether the calls in \p Caller are left to the heuristic, unrecorded.
  bool leavesAlone(const llvm::Function &Caller) const {
    return IsIdle || !Caller.hasOptSize() || Hot.contains(Caller.getName());
  }

  bool hasPolicy() const { return Config.hasPolicy(); }
  bool followsHeuristicUnasked() const {
    return Config.followsHeuristicUnasked();
  }
  const Guard &guard() const { return Protection; }

private:
  void noteAnswer(const llvm::CallBase &Call, bool Answer, bool OfHeuristic);

  llvm::Module &M;
  const Settings &Config;
  Diagnostics Report; ///< A copy: an advisor can outlive its pipeline.
  std::string Place;
  Records Log;
  Departures &Made;
  Guard Protection;
  llvm::StringMap<Premise> Premises;
  llvm::StringSet<> Hot;
  bool IsLink;
  bool IsIdle;                   ///< The policy leaves this stage alone.
  bool TracksDepartures = false; ///< That runs the heuristic at every call.
  std::optional<Families> Relatives;
  std::optional<IrFeatures> FromIr;
  std::unique_ptr<Actor> Deciding; ///< Null after an error.
};

/// Whether a policy has any say in \p M. It only decides for size.
inline bool hasSizeOptimizedCode(const llvm::Module &M) {
  return llvm::any_of(M, [](const llvm::Function &F) {
    return !F.isDeclaration() && F.hasOptSize();
  });
}

} // namespace compiler_rl

#endif
