#include "cli/command.h"

int main(int argc, char** argv) {
  return graphmill::run_command(argc, argv);
}
