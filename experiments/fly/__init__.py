"""Which of the fly's measurements does the model match?"""
