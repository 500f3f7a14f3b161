#include "base/utf8.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace graphmill {
namespace {

TEST(Utf8, CaseChangesACharacterForACharacter) {
  EXPECT_EQ(to_upper_case("größe ж"), "GRÖßE Ж");
  EXPECT_EQ(to_lower_case("İΣ Ⱥ"), "iσ ⱥ");
  EXPECT_THROW(to_lower_case("\xC3"), Error);
}

TEST(Utf8, OnlyUnicodeIsEncoded) {
  std::string text;
  for (const char32_t character : {U'a', U'é', U'€', U'𝄞'}) append_utf8(character, text);
  EXPECT_EQ(text, "aé€𝄞");
  EXPECT_THROW(append_utf8(0x110000, text), Error);
  EXPECT_THROW(append_utf8(0xFFFFFFFF, text), Error);
}

}  // namespace
}  // namespace graphmill
