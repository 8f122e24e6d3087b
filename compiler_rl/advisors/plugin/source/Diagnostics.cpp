#include "Diagnostics.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"
#include <cstdlib>
#include <mutex>

using namespace llvm;

namespace compiler_rl {

static std::mutex OutputMutex;

void Diagnostics::error(Error Cause) {
  std::string Message = "compiler-rl: " + toString(std::move(Cause));
  if (std::exchange(HasFailed, true))
    return;
  std::scoped_lock Lock(OutputMutex);
  M.getContext().emitError(Message);
  // A link would go on to store this module in the ThinLTO cache, and the next
  // link would take it from there without an error.
  if (IsLink) {
    sys::RunInterruptHandlers();
    std::_Exit(1);
  }
}

void Diagnostics::note(const Twine &Message) const {
  std::scoped_lock Lock(OutputMutex);
  errs() << ("compiler-rl: note: " + Message + "\n").str();
}

std::string Diagnostics::subject() const {
  const std::string &Name = M.getSourceFileName();
  return Name == "ld-temp.o" ? "the program" : Name;
}

} // namespace compiler_rl
