"""What every other layer shares. Nothing here imports torch until it is handed a tensor."""
