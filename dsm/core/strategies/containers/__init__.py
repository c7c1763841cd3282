"""Size each container by its measured use and schedule it again (Wang, Wang and Liu, 2022)."""
