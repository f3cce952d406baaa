"""All that happens inside a pod."""
