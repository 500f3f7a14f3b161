// Classifies a drawing of the digit 1. Usage: classify digits.onnx
#include <graphmill/graphmill.h>

#include <cstdio>

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  const graphmill::Model model = graphmill::Model::load(arguments[1]);

  // Eight rows of eight pixels from 0 to 16, with a stroke down the middle.
  std::vector<float> pixels(64);
  for (int row = 0; row < 8; ++row) pixels[8 * row + 3] = pixels[8 * row + 4] = 16;

  const graphmill::Tensors results = model.run({{"image", graphmill::Tensor(pixels, {{1, 8, 8}})}});
  std::printf("digit %d\n", static_cast<int>(results.at("digit").data<std::int64_t>()[0]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
