from learnbounds.engine.library import library_function

simulate_estimators = library_function(__name__, "simulate_estimators")
