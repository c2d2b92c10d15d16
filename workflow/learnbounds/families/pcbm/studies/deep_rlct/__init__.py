from learnbounds.engine.library import library_function

deep_rlct = library_function(__name__, "deep_rlct")
