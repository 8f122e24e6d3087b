// The decisions of one module, and their file. ../records.py describes it.

#ifndef COMPILER_RL_RECORDS_H
#define COMPILER_RL_RECORDS_H

#include "Features.h"
#include "Network.h"
#include "Premises.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Endian.h"
#include <deque>
#include <map>
#include <optional>
#include <vector>

namespace compiler_rl {

class Records {
public:
  struct Row {
    llvm::support::ulittle32_t Caller, Callee; ///< Indices of names.
    bool Wish, Answer;
    uint8_t Default; ///< 0, 1 or Unknown.
    bool Inlined, IsProtected;
  };
  static constexpr uint8_t Unknown = 2;

  /// The result stays where it is, so that Inlined can be set later.
  Row &add(llvm::StringRef Caller, llvm::StringRef Callee, Observation Seen,
           bool Wish, bool Answer, std::optional<bool> Default,
           bool IsProtected);
  void addPremise(llvm::StringRef Callee, const Premise &Held);
  void addOutputs(const Scores &Of) { llvm::append_range(Outputs, Of); }

  /// Counts a decision that a tuned policy left to its network.
  void addFallback() { ++Fallbacks; }
  int64_t fallbacks() const { return Fallbacks; }

  /// Writes a new file in \p Folder. A reader sorts the files by \p Place, and
  /// then by when they were written.
  llvm::Error write(llvm::StringRef Folder, const llvm::Module &M,
                    llvm::StringRef Place, FeatureSet Set) const;

private:
  uint32_t indexOf(llvm::StringRef Name);

  int64_t Fallbacks = 0;
  llvm::StringMap<uint32_t> Indices;
  std::string Names;
  std::map<std::string, Premise> Premises;
  std::deque<Row> Rows;
  std::vector<int64_t> Observations;
  std::vector<float> Outputs;
};

} // namespace compiler_rl

#endif
