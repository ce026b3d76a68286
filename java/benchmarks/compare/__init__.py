"""Times Corten, called from Java, beside its peers and the machine's limits."""
