"""Can the circuit hash with no script, and what is its learning worth?"""
