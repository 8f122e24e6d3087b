#include "Archive.h"
#include "Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"
#include <cmath>

using namespace llvm;

namespace compiler_rl {

using support::endian::read16le;
using support::endian::read32le;

/// The text between \p Before and the next \p After.
static StringRef between(StringRef Text, StringRef Before, char After) {
  return Text.split(Before).second.split(After).first;
}

static Expected<Array> parseArray(StringRef Name, StringRef Bytes) {
  auto Damaged = [&] { return failure(Name + " is not a NumPy array"); };
  if (Bytes.size() < 12 || !Bytes.starts_with("\x93NUMPY"))
    return Damaged();
  size_t Start = Bytes[6] == 1 ? 10 : 12;
  size_t Length =
      Start == 10 ? read16le(Bytes.data() + 8) : read32le(Bytes.data() + 8);
  StringRef Header = Bytes.substr(Start, Length);
  Array Result;
  Result.Type = between(Header, "'descr': '", '\'');
  Result.IsColumnMajor = Header.contains("'fortran_order': True");
  Result.Data = Bytes.substr(Start + Length);
  size_t Size = 0;
  if (Result.Type.substr(2).getAsInteger(10, Size))
    return Damaged();
  SmallVector<StringRef> Extents;
  SplitString(between(Header, "'shape': (", ')'), Extents, ", ");
  for (StringRef Extent : Extents) {
    if (Extent.getAsInteger(10, Result.Shape.emplace_back()))
      return Damaged();
    Size = SaturatingMultiply(Size, Result.Shape.back());
  }
  if (Size != Result.Data.size())
    return Damaged();
  return Result;
}

/// Walks the zip's central directory. A policy is too small to need Zip64's.
static Expected<StringMap<Array>> parseZip(StringRef Bytes) {
  constexpr size_t EndSize = 22, CentralSize = 46, LocalSize = 30;
  size_t End = Bytes.rfind("PK\5\6");
  if (End == StringRef::npos || End + EndSize > Bytes.size())
    return failure("it is not a zip file");
  StringMap<Array> Arrays;
  StringRef Central = Bytes.substr(read32le(Bytes.data() + End + 16));
  for (size_t Left = read16le(Bytes.data() + End + 10); Left; --Left) {
    if (Central.size() < CentralSize || !Central.starts_with("PK\1\2"))
      return failure("its list of entries is broken");
    const char *Entry = Central.data();
    StringRef Name = Central.substr(CentralSize, read16le(Entry + 28));
    if (read16le(Entry + 10) != 0)
      return failure(Name + " is compressed");
    StringRef Local = Bytes.substr(read32le(Entry + 42));
    if (Local.size() < LocalSize || !Local.starts_with("PK\3\4"))
      return failure(Name + " is missing");
    StringRef Data = Local.substr(LocalSize + read16le(Local.data() + 26) +
                                      read16le(Local.data() + 28),
                                  read32le(Entry + 24));
    if (crc32(arrayRefFromStringRef(Data)) != read32le(Entry + 16))
      return failure("bad CRC-32 for " + Name);
    Expected<Array> Parsed = parseArray(Name, Data);
    if (!Parsed)
      return Parsed.takeError();
    Central = Central.substr(CentralSize + Name.size() + read16le(Entry + 30) +
                             read16le(Entry + 32));
    Name.consume_back(".npy");
    Arrays[Name] = std::move(*Parsed);
  }
  return Arrays;
}

Expected<Archive> Archive::parse(StringRef Bytes) {
  Archive Result;
  if (Error E = parseZip(Bytes).moveInto(Result.Arrays))
    return E;
  Expected<Array> Text = Result.array("meta", 1, "|u1");
  if (!Text)
    return Text.takeError();
  // Python writes these for a metadata value that is not finite; JSON has no
  // such words. Numbers of the same length do no harm inside a string either.
  std::string Json = Text->Data.str();
  for (StringRef Word : {"NaN", "Infinity"})
    for (size_t At = 0;
         (At = StringRef(Json).find(Word, At)) != StringRef::npos;)
      Json.replace(At, Word.size(), Word.size(), '9');
  Expected<json::Value> Meta = json::parse(Json);
  if (!Meta)
    return Meta.takeError();
  if (!Meta->getAsObject())
    return failure("its meta is not an object");
  Result.Meta = std::move(*Meta->getAsObject());
  return Result;
}

Expected<Array> Archive::array(StringRef Name, size_t Rank,
                               StringRef Type) const {
  auto Found = Arrays.find(Name);
  if (Found == Arrays.end())
    return failure("it has no " + Name);
  const Array &Result = Found->second;
  if (Result.Shape.size() != Rank || (!Type.empty() && Result.Type != Type))
    return failure(Name + " has the wrong shape or type");
  return Result;
}

template <typename T> static std::vector<float> convert(const Array &From) {
  std::vector<float> Values(From.Data.size() / sizeof(T));
  bool Transpose = From.IsColumnMajor && From.Shape.size() == 2;
  for (size_t I = 0; I < Values.size(); ++I) {
    size_t Place =
        Transpose ? I % From.Shape[0] * From.Shape[1] + I / From.Shape[0] : I;
    Values[Place] = static_cast<float>(support::endian::read<T>(
        From.Data.data() + I * sizeof(T), endianness::little));
  }
  return Values;
}

Expected<std::vector<float>> Archive::floats(StringRef Name,
                                             ArrayRef<size_t> Shape) const {
  Expected<Array> Found = array(Name, Shape.size());
  if (!Found)
    return Found.takeError();
  if (ArrayRef(Found->Shape) != Shape)
    return failure(Name + " has the wrong shape");
  std::vector<float> Values;
  if (Found->Type == "<f4")
    Values = convert<float>(*Found);
  else if (Found->Type == "<f8")
    Values = convert<double>(*Found);
  else if (Found->Type == "<i8")
    Values = convert<int64_t>(*Found);
  else
    return failure(Name + " has the type " + Found->Type);
  if (!all_of(Values, [](float Value) { return std::isfinite(Value); }))
    return failure(Name + " is not finite");
  return Values;
}

} // namespace compiler_rl
