graphmill_tests(ir graphmill_ops)
