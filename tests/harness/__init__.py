EmulatedCuda = None
