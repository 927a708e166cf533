"""Packets that people share as text: tcpdump's and Wireshark's hex dumps, and plain hex."""
