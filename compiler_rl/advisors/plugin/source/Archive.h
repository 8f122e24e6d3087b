// Arrays plus JSON in one .npz file, as storage/archive.py writes them.

#ifndef COMPILER_RL_ARCHIVE_H
#define COMPILER_RL_ARCHIVE_H

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"
#include <vector>

namespace compiler_rl {

/// One .npy entry. It points into the bytes of its archive.
struct Array {
  llvm::StringRef Type; ///< As NumPy spells it, such as "<f4".
  llvm::SmallVector<size_t, 2> Shape;
  bool IsColumnMajor = false;
  llvm::StringRef Data;
};

class Archive {
public:
  /// Checks every entry's CRC. \p Bytes must outlive the result.
  static llvm::Expected<Archive> parse(llvm::StringRef Bytes);

  const llvm::json::Object &meta() const { return Meta; }

  /// The array \p Name, which must have \p Rank axes, and \p Type if given.
  llvm::Expected<Array> array(llvm::StringRef Name, size_t Rank,
                              llvm::StringRef Type = "") const;

  /// The finite numbers of the array \p Name, in row-major order.
  llvm::Expected<std::vector<float>> floats(llvm::StringRef Name,
                                            llvm::ArrayRef<size_t> Shape) const;

private:
  llvm::json::Object Meta;
  llvm::StringMap<Array> Arrays;
};

} // namespace compiler_rl

#endif
