graphmill_tests(store graphmill_api)
