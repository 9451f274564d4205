from out_of_core_fixtures import *  # noqa: F403
