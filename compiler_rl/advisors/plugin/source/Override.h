// Changing LLVM's options in mid-run.

#ifndef COMPILER_RL_OVERRIDE_H
#define COMPILER_RL_OVERRIDE_H

#include "llvm/Support/CommandLine.h"

namespace compiler_rl {

/// Gives one of LLVM's options another value for a while.
class Override {
public:
  Override(llvm::cl::Option &Target, llvm::StringRef Value)
      : Target(Target), Before(word()), WasGiven(Target.getNumOccurrences()) {
    Target.reset();
    Target.addOccurrence(0, Target.ArgStr, Value);
  }
  Override(const Override &) = delete;
  Override &operator=(const Override &) = delete;

  ~Override() {
    if (!WasGiven)
      Target.reset();
    word() = Before;
  }

private:
  /// An option's type is private to its pass. But a flag, a number or an enum
  /// is always at the start of a word of its own.
  uint64_t &word() {
    return static_cast<llvm::cl::opt<uint64_t> &>(Target).getValue();
  }

  llvm::cl::Option &Target;
  uint64_t Before;
  bool WasGiven;
};

} // namespace compiler_rl

#endif
