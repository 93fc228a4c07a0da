"""The page on which a person checks and corrects a dive."""
