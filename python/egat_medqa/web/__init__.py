"""The page behind `egat-medqa serve`."""
