graphmill_tests(api graphmill_api)
