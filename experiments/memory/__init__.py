"""Memory experiments on the whole mushroom body of `adult`."""
