graphmill_layer(import_common graphmill_ops absl::strings)
