# Writes OUTPUT, a source file that defines what page_assets.h declares.
cmake_minimum_required(VERSION 3.25)

function(embed name)
  set(text "")
  foreach(file ${ARGN})
    file(READ ${file} part)
    string(APPEND text "${part}")
  endforeach()
  string(SHA256 hash "${text}")
  file(APPEND ${OUTPUT} "const graphmill::PageAsset graphmill::${name}{R\"asset(${text})asset\", \"${hash}\"};\n")
endfunction()

file(WRITE ${OUTPUT} "#include \"report/page_assets.h\"\n")
set(page ${CMAKE_CURRENT_LIST_DIR}/page)
file(GLOB scripts ${page}/*.js)
embed(page_markup ${page}/page.html)
embed(page_style ${page}/page.css)
embed(page_script ${scripts})
