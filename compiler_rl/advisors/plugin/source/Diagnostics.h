// What the plugin tells the user.

#ifndef COMPILER_RL_DIAGNOSTICS_H
#define COMPILER_RL_DIAGNOSTICS_H

#include "llvm/ADT/Twine.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include <string>

namespace compiler_rl {

inline llvm::Error failure(const llvm::Twine &Message) {
  return llvm::createStringError(llvm::inconvertibleErrorCode(), Message);
}

/// The errors and notes about one module.
class Diagnostics {
public:
  Diagnostics(llvm::Module &M, bool IsLink) : M(M), IsLink(IsLink) {}

  /// Fails the compile or link. Only the first error is shown.
  void error(llvm::Error Cause);
  void note(const llvm::Twine &Message) const;

  /// How a message names the module.
  std::string subject() const;

private:
  llvm::Module &M;
  bool IsLink;
  bool HasFailed = false;
};

/// For a copy of the code. The real build reports what there is to report.
struct IgnoreDiagnostics : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo &) override { return true; }
  bool isAnalysisRemarkEnabled(llvm::StringRef) const override { return false; }
  bool isMissedOptRemarkEnabled(llvm::StringRef) const override {
    return false;
  }
  bool isPassedOptRemarkEnabled(llvm::StringRef) const override {
    return false;
  }
  bool isAnyRemarkEnabled() const override { return false; }
};

} // namespace compiler_rl

#endif
