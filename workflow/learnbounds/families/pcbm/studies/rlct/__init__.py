from learnbounds.engine.library import library_function

rlct_bounds = library_function(__name__, "rlct_bounds")
