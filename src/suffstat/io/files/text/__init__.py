"""What the formats that store text share: the header, and the cells."""
