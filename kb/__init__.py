"""Distance and contact statistics from X-ray structures, and the methods that use them."""
