graphmill_layer(report graphmill_api)
