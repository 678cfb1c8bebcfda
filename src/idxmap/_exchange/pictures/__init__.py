"""Pictures: finding them in folders, and turning them into bytes."""
