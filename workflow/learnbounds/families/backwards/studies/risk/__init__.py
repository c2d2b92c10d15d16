from learnbounds.engine.library import library_function

simulate_risk = library_function(__name__, "simulate_risk")
