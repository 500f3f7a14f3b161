// Ops that prepare words for a model, and count them.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class CaseChange : std::uint8_t { none, lower, upper };

struct NormaliseWordsAttributes {
  CaseChange change = CaseChange::none;
  // In the comparison with the stop words.
  bool heeds_case = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("change", change, {"none", "lower", "upper"});
    visitor.field("heed_case", heeds_case);
  }
};

struct CountNgramsAttributes {
  int64_t columns = 0;
  // Between any two items of an n-gram, the same number of others is skipped.
  int64_t max_skips = 0;
  void visit(AttributeVisitor& visitor) {
    visitor.field("columns", columns);
    visitor.field("most_skips", max_skips);
  }
};

namespace ops {
extern const Op normalise_words;
extern const Op count_ngrams;
}  // namespace ops

void register_text_feature_ops(OpList& list);

}  // namespace graphmill
