from learnbounds.engine.library import library_function

simulate_posterior = library_function(__name__, "simulate_posterior")
