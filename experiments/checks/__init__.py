"""Do the spikes follow the mathematics?"""
