"""Does the model predict recordings of real flies?"""
