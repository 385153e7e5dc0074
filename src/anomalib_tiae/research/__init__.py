"""The papers' protocols, tables and figures."""
