"""The commands. They read the config and wire the other folders together; nothing else imports them."""
