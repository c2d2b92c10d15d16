from learnbounds.engine.library import library_function

fano_bounds = library_function(__name__, "fano_bounds")
