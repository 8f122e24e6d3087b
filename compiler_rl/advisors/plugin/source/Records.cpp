#include "Records.h"
#include "Diagnostics.h"
#include "Names.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Threading.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/TargetParser/Triple.h"
#include <chrono>

using namespace llvm;

namespace compiler_rl {

static_assert(sizeof(Records::Row) == 13, "records.py reads this layout");

uint32_t Records::indexOf(StringRef Name) {
  auto [Entry, IsNew] = Indices.try_emplace(Name, Indices.size());
  if (IsNew)
    Names.append(Name).push_back('\0');
  return Entry->second;
}

Records::Row &Records::add(StringRef Caller, StringRef Callee, Observation Seen,
                           bool Wish, bool Answer, std::optional<bool> Default,
                           bool IsProtected) {
  append_range(Observations, Seen);
  Row &Added = Rows.emplace_back();
  Added.Caller = indexOf(Caller);
  Added.Callee = indexOf(Callee);
  Added.Wish = Wish;
  Added.Answer = Answer;
  Added.Default = Default ? static_cast<uint8_t>(*Default) : Unknown;
  Added.Inlined = false;
  Added.IsProtected = IsProtected;
  return Added;
}

void Records::addPremise(StringRef Callee, const Premise &Held) {
  Premises[validText(sourceName(Callee))].widen(Held);
}

Error Records::write(StringRef Folder, const Module &M, StringRef Place,
                     FeatureSet Set) const {
  // All processes share this clock.
  int64_t Now = std::chrono::steady_clock::now().time_since_epoch().count();
  std::string Bytes;
  raw_string_ostream OS(Bytes);
  json::OStream Json(OS);
  Json.object([&] {
    Json.attribute("version", 1);
    writeHeader(Json, Set);
    Json.attribute("triple", Triple(M.getTargetTriple()).str());
    Json.attribute("source", sourceFileOf(M));
    Json.attribute("place", validText(Place));
    Json.attribute("time", Now);
    Json.attribute("fallbacks", Fallbacks);
    Json.attribute("names", Names.size());
    Json.attribute("decisions", Rows.size());
    Json.attribute("outputs", Outputs.size());
    Json.attributeObject("premises", [&] {
      for (const auto &[Callee, Held] : Premises)
        Json.attribute(Callee, {Held.Uses, Held.Instructions, Held.StackBytes});
    });
  });
  OS << '\n' << Names;
  for (const Row &Each : Rows)
    OS << bytesOf<Row>(Each);
  OS << bytesOf<int64_t>(Observations) << bytesOf<float>(Outputs);

  std::string Path =
      (Folder + "/" + Twine(get_threadid()) + "-" + Twine(Now) + ".records")
          .str();
  std::string Partial = Path + ".partial";
  std::error_code Code = sys::fs::create_directories(Folder);
  if (!Code) {
    raw_fd_ostream File(Partial, Code);
    if (!Code) {
      File << Bytes;
      File.close();
      Code = File.error();
      File.clear_error();
    }
  }
  if (!Code)
    Code = sys::fs::rename(Partial, Path);
  if (Code)
    return failure("Cannot write the decision records in " + Folder + ": " +
                   Code.message() + ". Make room, or choose another folder.");
  return Error::success();
}

} // namespace compiler_rl
