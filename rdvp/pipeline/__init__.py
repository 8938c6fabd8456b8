"""Joins the stages: from a query or restraints to a result folder."""
