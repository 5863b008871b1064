"""Which of the SoftHash paper's claims hold?"""
