#include "Features.h"
#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Config/llvm-config.h"

using namespace llvm;

namespace compiler_rl {

static ArrayRef<TensorSpec> featuresOfLlvm() {
#if LLVM_VERSION_MAJOR >= 22
  return MLInlineAdvisor::getInitialFeatureMap();
#else
  return FeatureMap;
#endif
}

static std::vector<TensorSpec> listAllFeatures() {
  std::vector<TensorSpec> All = featuresOfLlvm();
#define IR_FEATURE(Name)                                                       \
  All.push_back(TensorSpec::createSpec<int64_t>("ir_" #Name, {1}));
#include "IrFeatures.def"
  return All;
}

FeatureSet smallestSetWith(StringRef Name) {
  if (Name.starts_with("ir_code_"))
    return FeatureSet::Code;
  if (Name.starts_with("ir_trial_"))
    return FeatureSet::Trial;
  return Name.starts_with("ir_") ? FeatureSet::Ir : FeatureSet::Llvm;
}

ArrayRef<TensorSpec> features(FeatureSet Set) {
  // Never destroyed: lld may exit while other threads still inline.
  static const auto &All = *new std::vector<TensorSpec>(listAllFeatures());
  return ArrayRef(All).take_front(
      partition_point(All,
                      [&](const TensorSpec &Spec) {
                        return smallestSetWith(Spec.name()) <= Set;
                      }) -
      All.begin());
}

void writeHeader(json::OStream &Json, FeatureSet Set) {
  Json.attributeArray("features", [&] {
    for (const TensorSpec &Spec : features(Set))
      Spec.toJSON(Json);
  });
  Json.attributeBegin("advice");
  InlineDecisionSpec.toJSON(Json);
  Json.attributeEnd();
}

} // namespace compiler_rl
