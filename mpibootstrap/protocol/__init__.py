"""What the controller and the agent agree on. Standard library only, since the agent starts from it."""
