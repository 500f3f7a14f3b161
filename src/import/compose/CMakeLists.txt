graphmill_layer(import_compose graphmill_ops absl::strings)
