#include "Snapshot.h"
#include "Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace compiler_rl {

static std::string snapshotPath(const Module &M, StringRef Folder) {
  return (Folder + "/" + utohexstr(xxh3_64bits(M.getModuleIdentifier()))).str();
}

bool hasSnapshot(const Module &M, StringRef Folder) {
  return sys::fs::exists(snapshotPath(M, Folder));
}

using NamedMetadata =
    std::vector<std::pair<std::string, SmallVector<MDNode *>>>;

[[maybe_unused]] static NamedMetadata takeNamedMetadata(Module &M) {
  NamedMetadata Taken;
  for (NamedMDNode &Each : make_early_inc_range(M.named_metadata())) {
    Taken.emplace_back(Each.getName(), Each.operands());
    M.eraseNamedMetadata(&Each);
  }
  return Taken;
}

Error restoreOrSave(Module &M, StringRef Folder) {
  if (!hasSnapshot(M, Folder))
    return writeToOutput(snapshotPath(M, Folder), [&](raw_ostream &Out) {
      // The order of uses can tip the back end's choices.
      WriteBitcodeToFile(M, Out, /*ShouldPreserveUseListOrder=*/true);
      return Error::success();
    });
#if LLVM_VERSION_MAJOR >= 21
  auto File = MemoryBuffer::getFile(snapshotPath(M, Folder));
  if (!File)
    return errorCodeToError(File.getError());
  auto Kept = parseBitcodeFile(**File, M.getContext());
  if (!Kept)
    return Kept.takeError();
  (*Kept)->setModuleIdentifier(M.getModuleIdentifier());
  // Moving a module leaves its comdats and its index of named metadata behind,
  // so those are carried over by hand.
  takeNamedMetadata(M);
  NamedMetadata Named = takeNamedMetadata(**Kept);
  M = std::move(**Kept);
  for (GlobalObject &Each : M.global_objects())
    if (const Comdat *Left = Each.getComdat()) {
      Comdat *Own = M.getOrInsertComdat(Left->getName());
      Own->setSelectionKind(Left->getSelectionKind());
      Each.setComdat(Own);
    }
  for (const auto &[Name, Nodes] : Named) {
    NamedMDNode *List = M.getOrInsertNamedMetadata(Name);
    for (MDNode *Each : Nodes)
      List->addOperand(Each);
  }
  return Error::success();
#else
  return failure("Snapshots need LLVM 21 or newer.");
#endif
}

} // namespace compiler_rl
