"""Importers and exporters for other tools' file formats."""
