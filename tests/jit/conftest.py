from native_fixtures import each_target  # noqa: F401
