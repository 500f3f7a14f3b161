graphmill_tests(base graphmill_base)
