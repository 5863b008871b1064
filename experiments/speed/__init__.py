"""How fast does it run, beside its peers?"""
