graphmill_layer(passes graphmill_ops)
