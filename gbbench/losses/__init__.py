"""One file a family of losses, and what is derived from any loss."""
