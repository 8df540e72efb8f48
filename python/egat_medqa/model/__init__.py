"""The network that scores an option, its stored weights and its evaluation."""
