"""Running and checking the product itself."""
