graphmill_layer(flow graphmill_ir)
