"""What do spike codes keep, lose and cost?"""
