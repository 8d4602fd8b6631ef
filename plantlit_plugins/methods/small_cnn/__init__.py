"""A small CNN, for cotton seedlings and bolls: 2023, article 2096-9902(2023)08-0017-07."""
