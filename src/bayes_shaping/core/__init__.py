"""What every part shares: settings, spaces, limits, errors, storage, and the interfaces between the parts."""
