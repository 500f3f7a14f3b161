graphmill_tests(graphs graphmill_passes graphmill_runtime absl::strings)
