from learnbounds.engine.library import library_function

estimate_deep_rlct = library_function(__name__, "estimate_deep_rlct")
