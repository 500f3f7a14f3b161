/* Classifies a drawing of the digit 1. Usage: classify digits.onnx
 *
 *   cc classify.c $(pkg-config --cflags --libs graphmill) -o classify */
#include <graphmill/c_api.h>
#include <stdio.h>

int main(int count, char** arguments) {
  if (count != 2) return 2;

  /* Eight rows of eight pixels from 0 to 16, with a stroke down the middle. */
  float pixels[8][8] = {{0}};
  for (int row = 0; row < 8; ++row) pixels[row][3] = pixels[row][4] = 16;

  int64_t digit = -1;
  const int64_t shape[] = {1, 8, 8};
  const graphmill_tensor feed = {"image", GRAPHMILL_FLOAT32, 3, shape, pixels, NULL};
  const graphmill_tensor buffer = {"digit", GRAPHMILL_INT64, 1, shape, &digit, NULL};

  graphmill_model* model = NULL;
  graphmill_status status = graphmill_load(arguments[1], NULL, &model);
  if (status == GRAPHMILL_OK) status = graphmill_model_run_into(model, &feed, 1, &buffer, 1);
  graphmill_model_free(model);
  if (status != GRAPHMILL_OK) {
    fprintf(stderr, "%s\n", graphmill_last_error());
    return 1;
  }
  printf("digit %d\n", (int)digit);
  return 0;
}
