"""The client of `onelane serve`: a transport for commands and tickets, on the standard library alone."""
