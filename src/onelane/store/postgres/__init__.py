"""The store of many hosts: a PostgreSQL database, with leases on its clock."""
