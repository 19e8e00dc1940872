"""onelane beside its peers, interleaved in one run, with durability and the watchdog on."""
