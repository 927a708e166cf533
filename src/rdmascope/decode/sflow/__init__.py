"""The packet headers that sFlow datagrams carry."""
