from learnbounds.engine.library import library_function

estimate_nonlinear_rlct = library_function(__name__, "estimate_nonlinear_rlct")
