#include "Features.h"
#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Config/llvm-config.h"

using namespace llvm;

namespace compiler_rl {

ArrayRef<TensorSpec> features() {
#if LLVM_VERSION_MAJOR >= 22
  return MLInlineAdvisor::getInitialFeatureMap();
#else
  return FeatureMap;
#endif
}

void writeHeader(json::OStream &Json) {
  Json.attributeArray("features", [&] {
    for (const TensorSpec &Spec : features())
      Spec.toJSON(Json);
  });
  Json.attributeBegin("advice");
  InlineDecisionSpec.toJSON(Json);
  Json.attributeEnd();
}

} // namespace compiler_rl
