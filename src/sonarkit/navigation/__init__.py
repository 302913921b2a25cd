"""Find where overlapping passes disagree, and solve for the navigation that reconciles them."""
