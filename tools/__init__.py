"""What `./dev` uses to check the tree and to generate parts of it."""
