"""Which upper protocol each packet carries."""
