graphmill_tests(graphs graphmill_pipeline graphmill_runtime absl::strings)
