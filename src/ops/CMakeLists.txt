graphmill_layer(ops graphmill_ir)
