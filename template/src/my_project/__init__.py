"""Your networks, training steps and data. Kindling runs them."""
