"""Ways to come by candidates, and the one search that checks them."""
