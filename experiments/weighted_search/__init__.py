"""What do weights for each bit add to a search?"""
