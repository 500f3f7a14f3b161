// The files of page/, which embed_page.cmake turns into these.
#pragma once

#include <string_view>

namespace graphmill {

struct PageAsset {
  std::string_view text;
  // In hexadecimal.
  std::string_view sha256;
};

extern const PageAsset page_markup;
extern const PageAsset page_style;
// All the scripts, one after another.
extern const PageAsset page_script;

}  // namespace graphmill
