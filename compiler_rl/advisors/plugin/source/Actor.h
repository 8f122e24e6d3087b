// Whoever makes the decisions of one module, in order.

#ifndef COMPILER_RL_ACTOR_H
#define COMPILER_RL_ACTOR_H

#include "Diagnostics.h"
#include "Features.h"
#include "Records.h"
#include "Settings.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include <memory>

namespace compiler_rl {

struct Question {
  llvm::StringRef Caller, Callee;
  Premise OfCallee; ///< Zeros, unless the settings call for it.
  Observation Seen;
  /// Seen, with what else the network reads. That can take long to compute.
  llvm::function_ref<Observation()> ForNetwork;
  uint64_t Luck; ///< Calls with the same number are sampled together.
  llvm::function_ref<bool()> Default; ///< Runs the heuristic, at most once.
};

class Actor {
public:
  virtual ~Actor() = default;
  virtual llvm::Expected<bool> act(const Question &Asked) = 0;

  /// The answer that there would be without a table.
  virtual llvm::Expected<bool> unlisted(const Question &Asked) {
    return Asked.Default();
  }

  /// Once the module is done: why a stored table did not fit it, if it did not.
  virtual std::string shortfall() const { return ""; }
};

/// The actor that \p Config asks for. It adds its network's outputs and its
/// count of fallbacks to \p Log.
llvm::Expected<std::unique_ptr<Actor>> makeActor(const Settings &Config,
                                                 const Scope &In,
                                                 const Diagnostics &Report,
                                                 Records &Log);

} // namespace compiler_rl

#endif
