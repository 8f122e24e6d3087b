#include "Tensor.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"
#include <cmath>

using namespace llvm;

namespace compiler_rl {

template <typename T>
bool fromJSON(const json::Value &Value, Tensor<T> &Into, json::Path Where) {
  std::string Text;
  json::ObjectMapper Mapper(Value, Where);
  if (!Mapper || !Mapper.map("shape", Into.Shape) ||
      !Mapper.map("base64", Text))
    return false;
  std::vector<char> Bytes;
  if (errorToBool(decodeBase64(Text, Bytes)))
    return refuse(Where, "expected Base64");
  uint64_t Size = sizeof(T);
  for (uint64_t Extent : Into.Shape)
    Size = SaturatingMultiply(Size, Extent);
  if (Size != Bytes.size())
    return refuse(Where, "the numbers do not fill the shape");
  Into.Values.resize(Size / sizeof(T));
  for (auto [Index, Each] : enumerate(Into.Values)) {
    Each =
        support::endian::read<T>(&Bytes[Index * sizeof(T)], endianness::little);
    if (!std::isfinite(Each))
      return refuse(Where, "a number is not finite");
  }
  return true;
}

template bool fromJSON(const json::Value &, Tensor<float> &, json::Path);
template bool fromJSON(const json::Value &, Tensor<int64_t> &, json::Path);
template bool fromJSON(const json::Value &, Tensor<uint8_t> &, json::Path);

} // namespace compiler_rl
