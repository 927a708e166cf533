"""One folder a transport: packets in, facts about flows out."""
