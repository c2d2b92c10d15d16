from learnbounds.engine.library import library_function

train_learners = library_function(__name__, "train_learners")
